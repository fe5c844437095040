package gotool

import (
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestBuildTakesAFolderOrAFile(t *testing.T) {
	t.Setenv("CGO_ENABLED", "")
	dir := filepath.Join(t.TempDir(), "folder.go")
	pcplab.Check(t, os.Mkdir(dir, 0o755))
	for name, text := range map[string]string{"go.mod": "module m\n", "main.go": "package main\nfunc main() {}\n"} {
		pcplab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	for _, source := range []string{dir, filepath.Join(dir, "main.go")} {
		out := filepath.Join(t.TempDir(), "out")
		pcplab.Check(t, Build(t.Context(), source, out, nil, "-buildvcs=false"))
		info, err := buildinfo.ReadFile(out)
		pcplab.Check(t, err)
		if !strings.Contains(info.String(), "CGO_ENABLED=0") {
			t.Errorf("%s was built with:\n%v", source, info)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	if _, err := Run(t.Context(), t.TempDir(), []string{"GOFLAGS=-nonsense"}, "list"); err == nil || !strings.Contains(err.Error(), "-nonsense") {
		t.Errorf("a bad flag gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, "", nil, "version"); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt gave %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := Run(t.Context(), "", nil, "version"); !errors.Is(err, ErrMissing) {
		t.Errorf("without Go, got %v", err)
	}
}
