package catalog

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/state/statedir"
)

func TestVersion2OpensWhole(t *testing.T) {
	path := t.TempDir()
	fixture, err := os.ReadFile("testdata/v2.catalog")
	if err == nil {
		err = os.WriteFile(filepath.Join(path, "480.catalog"), fixture, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	dir := statedir.New(path, slog.New(slog.DiscardHandler))
	dir.Attach()
	defer dir.Detach()
	c := Open(dir, 480)
	saved := func() string {
		if err := c.Save(false); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(filepath.Join(path, "480.catalog"))
		return string(text)
	}
	if text := saved(); text != strings.Replace(string(fixture), "catalog 2", "catalog 3", 1) {
		t.Errorf("the file was saved as:\n%s", text)
	}
	for alias, want := range map[string]string{"jobs.ancient": "jobs.old", "jobs.complete": "jobs.done"} {
		if m, _ := c.FormerAlias(alias); m.Name != want {
			t.Errorf("%s was an alias of %q, want %s", alias, m.Name, want)
		}
	}
	for _, name := range []string{"jobs.ancient", "jobs.complete"} {
		if _, err := c.Add(Metric{Name: name}); err != nil { // It is an alias no more.
			t.Fatal(err)
		}
	}
	if text := saved(); strings.Contains(text, "former") {
		t.Errorf("with no former alias, the file was saved as:\n%s", text)
	}
}
