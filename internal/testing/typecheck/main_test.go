package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFaultsOfOnePlatformAreFound(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":     "module m\n",
		"m.go":       "package m\nimport \"math\"\nfunc F() int { g(); return math.MaxUint32 }\n",
		"m_linux.go": "package m\nfunc g() {}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := check(dir, "linux/arm64"); err != nil {
		t.Error(err)
	}
	for platform, want := range map[string]string{"linux/386": "overflows", "darwin/arm64": "undefined: g"} {
		if err := check(dir, platform); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", platform, err, want)
		}
	}
}
