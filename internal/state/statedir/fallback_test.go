package statedir

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAPrivateDirectoryStandsIn(t *testing.T) {
	temp, log := t.TempDir(), slog.New(slog.DiscardHandler)
	t.Setenv("TMPDIR", temp)
	if got := Usable(temp, 480, log); got != temp {
		t.Errorf("a writable directory was replaced by %s", got)
	}
	missing := filepath.Join(temp, "missing")
	standIn := Usable(missing, 480, log)
	if filepath.Dir(standIn) != temp || standIn == missing || Usable(missing, 480, log) != standIn {
		t.Fatalf("%s stands in for a missing directory", standIn)
	}
	for name, spoil := range map[string]func() error{
		"open to others": func() error { return os.Chmod(standIn, 0o777) },
		"a link":         func() error { os.Remove(standIn); return os.Symlink(t.TempDir(), standIn) },
	} {
		if err := spoil(); err != nil {
			t.Fatal(err)
		}
		if got := Usable(missing, 480, log); got != missing {
			t.Errorf("a directory that is %s was used", name)
		}
	}
}
