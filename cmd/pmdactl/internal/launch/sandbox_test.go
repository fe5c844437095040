package launch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestTempDirRemovesOnlyAbandonedFolders(t *testing.T) {
	parent := must(os.MkdirTemp("/tmp", "launch"))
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
	if got, want := must(filepath.Glob(parent+"/*")), []string{parent + "/pmdactl-1.0.0", inUse}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	pcplab.Check(t, removeInUse())
}

func TestOnlyTheDomainsOwnFilesAreCopied(t *testing.T) {
	host := t.TempDir()
	ids := filepath.Join(host, "config/pmda")
	pcplab.Check(t, errors.Join(os.MkdirAll(ids, 0o755),
		os.WriteFile(ids+"/400.7", []byte("ours"), 0o640), os.WriteFile(ids+"/40.7", []byte("another's"), 0o644),
		os.WriteFile(host+"/private", []byte("secret"), 0o600), os.Symlink(host+"/private", ids+"/400.8")))
	t.Setenv("PCP_VAR_DIR", host)
	a := open(t, fakeDir(t, nil), Options{IDsOf: 400, Domain: 401})
	copies := must(filepath.Glob(a.StateDir() + "/*"))
	if !slices.Equal(copies, []string{a.StateDir() + "/401.7"}) || string(must(os.ReadFile(copies[0]))) != "ours" {
		t.Errorf("the sandbox has %q", copies)
	}
}
