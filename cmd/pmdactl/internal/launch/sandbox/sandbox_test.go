package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestTempDirRemovesOnlyAbandonedFolders(t *testing.T) {
	parent, err := os.MkdirTemp("/tmp", "launch")
	pcplab.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(parent) })
	pcplab.Check(t, os.Chmod(parent, 0o755))
	t.Setenv("TMPDIR", parent)
	inUse, removeInUse, err := TempDir()
	pcplab.Check(t, err)
	for _, name := range []string{"pmdactl-tmp-ABANDONED2/bin", "pmdactl-1.0.0"} {
		pcplab.Check(t, os.MkdirAll(filepath.Join(parent, name), 0o755))
	}
	_, remove, err := TempDir()
	pcplab.Check(t, errors.Join(err, remove()))
	got, _ := filepath.Glob(parent + "/*")
	if want := []string{parent + "/pmdactl-1.0.0", inUse}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	pcplab.Check(t, removeInUse())
}
