package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// The modules themselves are built and run in test/install and test/release.

func TestUnusableLibrary(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	t.Setenv("GONOPROXY", "none")
	dir, m := filepath.Join(t.TempDir(), "acme"), Module{Name: "acme", Domain: 400}
	absent := Library{Version: "v0.0.1-absent"}

	if _, err := Write(t.Context(), dir, m, []Library{absent}); !errors.Is(err, ErrLibrary) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want just ErrLibrary", err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a broken module was left behind")
	}

	checkout, err := Local("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	if lib, err := Write(t.Context(), dir, m, []Library{absent, checkout}); lib != checkout || err != nil {
		t.Errorf("got %v, %v; want the next library", lib, err)
	}
}
