package edit

import (
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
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
