package ids

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

var errEntry = errors.New("the entry is unknown, out of range or repeated")

// An entry is one line of the file in which earlier releases kept the ids.
type entry struct {
	kind            string
	cluster, number int
	key             string // a source's name, or a sample's and perhaps a newline and a further name
	overflow        int
	state, name     string
}

// migrate moves versions 1 and 2 of that file into the catalogue, and leaves it as it is.
// docs/state.md describes it.
func (c *Clusters) migrate() {
	fromPython := map[int]int{} // by cluster, how many of its first metrics come from the Python agent
	c.Dir.Read(fmt.Sprintf("%d.openmetrics", c.Domain), func(lines *statedir.Lines) {
		if !lines.Next() || !lines.Header("pmdaopenmetrics-ids", 2) {
			return
		}
		for lines.Next() {
			e, err := readEntry(&statedir.Fields{Rest: lines.Text()})
			if lines.Cut() {
				lines.Bad(statedir.ErrCutShort)
			} else if err != nil || !c.migrateEntry(e, fromPython) {
				lines.Bad(cmp.Or(err, errEntry))
			}
		}
	})
	for _, q := range c.sequences {
		c.note(q)
	}
}

func readEntry(f *statedir.Fields) (e entry, err error) {
	kind, cluster, number := string(f.Word()), f.Uint(), f.Uint()
	var overflow uint32
	if kind == "overflow" {
		overflow = f.Uint()
	} else {
		e.key = f.Quoted()
	}
	if e.state = string(f.Word()); len(f.Rest) > 0 {
		e.name = f.Quoted()
	}
	if cluster == 0 || cluster > lastCluster || overflow > lastCluster || number >= MaxNames {
		f.Fail(errEntry)
	}
	e.kind, e.cluster, e.number, e.overflow = kind, int(cluster), int(number), int(overflow)
	return e, f.End()
}

func (c *Clusters) migrateEntry(e entry, fromPython map[int]int) (ok bool) {
	q := c.owners[e.cluster]
	switch {
	case e.kind == "displaced":
		c.Catalog.SetNote(displacedKey(e.cluster), e.key)
	case e.kind == "source" && q == nil && e.key != "":
		c.assign(c.sequence(e.key), 0, e.cluster)
		fromPython[e.cluster] = e.number
	case q == nil:
		return false
	case e.kind == "overflow" && 0 < e.number && e.number < maxClusters && e.overflow > 0 && c.owners[e.overflow] == nil:
		c.assign(q, e.number, e.overflow)
	case e.kind == "metric" || e.kind == "renamed":
		q.next = max(q.next, e.number+1)
		if cluster := q.clusters[e.number/python.Items]; cluster != 0 {
			c.migrateMetric(e, c.Root+"."+q.source, pcp.NewPMID(0, cluster, e.number%python.Items), e.number < fromPython[e.cluster])
		}
	default:
		return false
	}
	return true
}

func (c *Clusters) migrateMetric(e entry, prefix string, id pcp.PMID, fromPython bool) {
	var marks []string
	if fromPython {
		marks = append(marks, FromPython)
	}
	switch e.state {
	case "unseen":
		marks = append(marks, Guessed)
	case Given, Numbered:
		marks = append(marks, e.state)
	}
	sample, further, _ := strings.Cut(e.key, "\n")
	name := prefix + "." + cmp.Or(further, e.name, promname.Metric(sample))
	if e.kind == "renamed" {
		name = prefix + "." + promname.Fallback(e.key)
	}
	// The catalogue's name counts, as the file may lack one that a comment or an archive gave.
	if holder, held := c.Catalog.Holder(id); held && ident.Within(holder.Name, prefix) {
		c.SetMarks(holder.Name, marks...)
	} else if e.state != "unseen" {
		// The catalogue has lost it. With instances, a guess leaves all of the descriptor open.
		desc := pcp.Desc{PMID: id, Type: pcp.TypeFloat64, InDom: pcp.NewInDomID(0, python.Serial(id)), Sem: pcp.Instant}
		c.reserve(name, desc, append(marks, Guessed)...)
	}
}
