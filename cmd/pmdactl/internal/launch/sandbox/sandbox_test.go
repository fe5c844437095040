package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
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

// Any user can list arguments and sockets, and under root any user may write in the agent's home.
func TestPathsThatOthersSeeDoNotLeadHome(t *testing.T) {
	s, err := New()
	pcplab.Check(t, err)
	args, err := s.Stage(&manifest.Manifest{Secrets: []string{"password"}, Args: []string{"${CONFIG_DIR}"}}, "acme", true)
	pcplab.Check(t, errors.Join(err, s.Remove()))
	for _, path := range append(args, s.Path("hub.socket")) {
		if strings.HasPrefix(path, s.home) {
			t.Errorf("%s gives away %s", path, s.home)
		}
	}
}
