package recorded

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestSubtrees(t *testing.T) {
	varDir := t.TempDir()
	if got := Subtrees(varDir); got != nil {
		t.Errorf("without a folder, got %q", got)
	}
	if err := os.MkdirAll(Dir(varDir), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"hub.pmdactl":       "# hub.comment\nident\tthe hub\n\thub.shop\r\n\n\thub.control\n",
		"hub.pmdactl-10s":   "delta\t10 sec\n\thub.shop\n\thub.web.http",
		".hub.pmdactl.tmp0": "\thub.draft\n",
		"kernel":            "\tkernel.all\n",
	} {
		if err := os.WriteFile(filepath.Join(Dir(varDir), name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := Subtrees(varDir), []string{"hub.control", "hub.shop", "hub.web.http"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
