package catalog

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

func TestVersion3OpensWhole(t *testing.T) {
	fixture := read(t, "testdata/v3.catalog")
	dir := dirWith(t, fixture)
	c, log := open(t, dir)
	old, _ := c.RetiredNamed("jobs.old")
	if c.Note("owner") != "1000" || c.MetricNote("jobs.old") != "forgotten" || old.Used.Unix() != 900000000 || len(c.InDoms()) != 2 || log.Len() > 0 {
		t.Errorf("got the notes %v, %+v and %v; log: %s", c.notes, old, c.InDoms(), log)
	}
	if c.Commit(); read(t, filepath.Join(dir, "480.catalog")) != fixture {
		t.Errorf("the file was saved as:\n%s", read(t, filepath.Join(dir, "480.catalog")))
	}
}

func TestAGroupSharesItsNumbers(t *testing.T) {
	var first, second string // two services whose metric n has one hash
	for seen := map[pcp.PMID]string{}; first == ""; seen[HashedID(second+".n")] = second {
		second = fmt.Sprint("s", len(seen))
		first = seen[HashedID(second+".n")]
	}
	g, n := NewGroup(470), Metric{Name: "n"}
	a, b := g.Open(statedir.New("", nil), first), g.Open(statedir.New("", nil), second)
	wantID(t, a, n, HashedID(first+".n"))
	wantID(t, b, n, HashedID(second+".n+"))
	if serial, _ := a.AddInDom("0", 0, false); serial != int(HashedID(first+"/0")) {
		t.Errorf("the serial is %d", serial)
	}

	// An id is not given again while a file may have it under its old descriptor.
	a.Forget("n")
	wantID(t, a, n, HashedID(first+".n+"))
	a.Commit()
	b.Forget("n")
	wantID(t, b, n, HashedID(second+".n"))
}
