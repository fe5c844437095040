package packaging

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestDocsKeepTheirNames(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "manual")
	pcplab.Check(t, errors.Join(os.MkdirAll(dir+"/empty", 0o755), os.WriteFile(dir+"/.notes", nil, 0o644)))
	for _, c := range []struct{ cwd, source, want string }{
		{"..", "manual/", "manual/.notes"}, {".", ".notes", ".notes"}, {".", ".", ".notes"}, {"empty", "..", ".notes"},
	} {
		t.Chdir(filepath.Join(dir, c.cwd))
		p := newPackage(Metadata{Manifest: manifest.Manifest{Package: "acme"}}, "amd64", "")
		pcplab.Check(t, p.AddDocs(c.source))
		if _, found := p.files["share/doc/acme/"+c.want]; !found {
			t.Errorf("%+v: got %v", c, p.files)
		}
	}
}
