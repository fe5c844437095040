package edit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// pmcd would ignore a second change within one tick of the file system's clock.
func TestEveryReplacementAdvancesTheTime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pmcd.conf")
	var last time.Time
	for i := range 20 {
		pcplab.Check(t, Write(path, Text(strings.Repeat("#", i))))
		info, err := os.Stat(path)
		pcplab.Check(t, err)
		if !info.ModTime().After(last) {
			t.Fatalf("the time went from %v to %v", last, info.ModTime())
		}
		last = info.ModTime()
	}
}

// A folder that holds others' files outlasts its deletion, so there is nothing to undo.
func TestUndoingOpensNoPrivateFolder(t *testing.T) {
	for _, inside := range []string{".", "password"} {
		dir := filepath.Join(t.TempDir(), "acme")
		pcplab.Check(t, os.MkdirAll(filepath.Join(dir, inside), 0o700))
		var changes List
		pcplab.Check(t, errors.Join(changes.Set(dir, Content{}), changes.Apply(), changes.Reversed().Apply()))
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("with %s inside, the folder is now %v, %v", inside, info, err)
		}
	}
}
