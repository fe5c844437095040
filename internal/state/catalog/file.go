package catalog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

const (
	fileKind    = "pmdago-catalog"
	fileVersion = 3
)

// snapshot returns copies that can be written without the lock: the retired names,
// oldest first, and then the others.
func (n *numbering) snapshot() []holder {
	all := make([]holder, 0, len(n.byName))
	for e := n.retired.Front(); e != nil; e = e.Next() {
		all = append(all, *e.Value.(*holder))
	}
	for _, h := range n.byName {
		if h.state != retired {
			all = append(all, *h)
		}
	}
	return all
}

// Commit returns once a kill can no longer lose what the catalogue has. A save that
// waits for the disk follows in the background.
func (c *Catalog) Commit() {
	if err := c.Save(false); err != nil {
		c.dir.Warn(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metrics.freeReserved()
	c.indoms.freeReserved()
	c.changed()
}

// Save implements statedir.Saver.
func (c *Catalog) Save(durable bool) error {
	if c.readOnly {
		return statedir.ErrReadOnly
	}
	c.saving.Lock()
	defer c.saving.Unlock()
	c.mu.Lock()
	c.dirty = false
	notes, indoms, metrics := maps.Clone(c.notes), c.indoms.snapshot(), c.metrics.snapshot()
	c.mu.Unlock()

	return c.dir.Write(c.file, durable, func(w *bufio.Writer) {
		_, _ = fmt.Fprintf(w, "%s %d\n", fileKind, fileVersion)
		for _, key := range slices.Sorted(maps.Keys(notes)) {
			_, _ = w.Write(appendLine(w.AvailableBuffer(), "note", key, notes[key]))
		}
		for _, h := range sorted(indoms) {
			_, _ = w.Write(appendInDom(w.AvailableBuffer(), &h))
		}
		for _, h := range sorted(metrics) {
			_, _ = w.Write(appendMetric(w.AvailableBuffer(), &h))
		}
		_, _ = w.WriteString("end\n")
	})
}

// sorted puts those of a snapshot that are not retired in the order in which they were added.
func sorted(all []holder) []holder {
	if i := slices.IndexFunc(all, func(h holder) bool { return h.state != retired }); i >= 0 {
		slices.SortFunc(all[i:], func(a, b holder) int { return cmp.Compare(a.rank, b.rank) })
	}
	return all
}

func appendInDom(b []byte, h *holder) []byte {
	kind := "indom"
	if h.numbered {
		kind = "numbered"
	}
	b = statedir.AppendQuoted(appendNumbers(append(b, kind...), h.number), h.name)
	if h.note != "" {
		b = statedir.AppendQuoted(b, h.note)
	}
	return append(b, '\n')
}

func appendMetric(b []byte, h *holder) []byte {
	kind, id, m := "metric", pcp.PMID(h.number), h.metric
	if h.state == retired {
		kind = "retired"
	} else if m.Pinned {
		kind = "pinned"
	}
	b = appendNumbers(append(b, kind...), uint32(id.Cluster()), uint32(id.Item()))
	b = statedir.AppendQuoted(b, h.name)
	b = appendNumbers(b, uint32(m.Desc.Type), uint32(m.Desc.InDom), uint32(m.Desc.Sem), uint32(m.Desc.Units))
	if h.state != retired {
		b = statedir.AppendQuoted(b, m.Help)
	}
	b = appendLine(b, "", m.Aliases...)
	if !m.Used.IsZero() {
		b = appendLine(appendNumbers(append(b, "used"...), uint32(m.Used.Unix())), "", h.name)
	}
	if h.note != "" {
		b = appendLine(b, "about", h.note, h.name)
	}
	for _, alias := range h.formerAliases {
		b = appendLine(b, "former", alias, h.name)
	}
	return b
}

func appendLine(b []byte, word string, quoted ...string) []byte {
	b = append(b, word...)
	for _, text := range quoted {
		b = statedir.AppendQuoted(b, text)
	}
	return append(b, '\n')
}

func appendNumbers(b []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		b = strconv.AppendUint(append(b, ' '), uint64(n), 10)
	}
	return b
}

func (c *Catalog) parse(lines *statedir.Lines) {
	lines.Records(fileKind, fileVersion, func(kind string, f *statedir.Fields) bool {
		switch kind {
		case "note":
			if key, text := f.Quoted(), f.Quoted(); f.End() == nil {
				c.notes[key] = text
			}
		case "indom", "numbered":
			c.parseInDom(f, kind)
		case "metric", "pinned", "retired":
			c.parseMetric(f, kind)
		case "used":
			if stamp, h := f.Uint(), c.subject(f); h != nil {
				h.metric.Used = time.Unix(int64(stamp), 0)
			}
		case "about":
			if note, h := f.Quoted(), c.subject(f); h != nil {
				h.note = note
			}
		case "former":
			if alias, h := f.Quoted(), c.subject(f); h != nil {
				c.metrics.addFormerAlias(h, alias)
			}
		default:
			return false
		}
		return true
	})
}

func (c *Catalog) parseInDom(f *statedir.Fields, kind string) {
	serial, name, help := f.Uint(), f.Quoted(), ""
	if len(f.Rest) > 0 {
		help = f.Quoted()
	}
	if h := c.indoms.restore(f, serial, name); h != nil {
		h.note, h.numbered = help, kind == "numbered"
		c.indoms.retire(h) // It is live once it is added again.
	}
}

func (c *Catalog) parseMetric(f *statedir.Fields, kind string) {
	id, name := parseID(f), f.Quoted()
	m := &Metric{Name: name, Pinned: kind == "pinned", Desc: parseDesc(f, id)}
	if kind != "retired" {
		m.Help, m.Aliases = f.Quoted(), parseAliases(f)
	}
	if h := c.restoreMetric(f, m); h != nil && kind == "retired" {
		c.metrics.retire(h)
	}
}

func parseID(f *statedir.Fields) pcp.PMID {
	cluster, item := f.Uint(), f.Uint()
	if cluster > pcp.MaxCluster || item > pcp.MaxItem {
		f.Fail(errors.New("the cluster or item is too large"))
	}
	return pcp.NewPMID(0, int(cluster), int(item))
}

func parseDesc(f *statedir.Fields, id pcp.PMID) pcp.Desc {
	return pcp.Desc{PMID: id, Type: pcp.Type(f.Uint()), InDom: pcp.InDomID(f.Uint()), Sem: pcp.Sem(f.Uint()), Units: pcp.Units(f.Uint())}
}

func parseAliases(f *statedir.Fields) (aliases []string) {
	for len(f.Rest) > 0 {
		aliases = append(aliases, f.Quoted())
	}
	return aliases
}

func (c *Catalog) restoreMetric(f *statedir.Fields, m *Metric) *holder {
	h := c.metrics.restore(f, uint32(m.Desc.PMID), m.Name)
	if h != nil {
		h.metric = m
		c.metrics.setState(h, awaited)
	}
	return h
}

// subject returns the metric that the last field of a line names, or nil.
func (c *Catalog) subject(f *statedir.Fields) *holder {
	name := f.Quoted()
	if c.metrics.byName[name] == nil {
		f.Fail(fmt.Errorf("no line before it has the metric %.80q", name))
	}
	if f.End() != nil {
		return nil
	}
	return c.metrics.byName[name]
}

// restore adds the name and number of a line that has been read to its end. If
// anything is wrong it returns nil, and f has the error.
func (n *numbering) restore(f *statedir.Fields, number uint32, name string) *holder {
	switch {
	case f.End() != nil:
	case number > maxNumber:
		f.Fail(fmt.Errorf("the number %d is too large", number))
	case n.byName[name] != nil:
		f.Fail(fmt.Errorf("the name %.80q is there twice", name))
	case n.byNumber[number] != nil:
		f.Fail(fmt.Errorf("%s is there twice", n.format(number)))
	default:
		return n.add(name, number)
	}
	return nil
}
