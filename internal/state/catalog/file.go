package catalog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

const (
	fileKind    = "pmdago-catalog"
	fileVersion = 2
)

// A line is a copy of a holder, which can be written without the lock.
type line struct {
	name          string
	number        uint32
	metric        *Metric
	retired       bool
	formerAliases []string
}

// lines returns the retired names, oldest first, and the others in no order.
func (n *numbering) lines() (old, current []line) {
	old = make([]line, 0, n.retired.Len())
	for e := n.retired.Front(); e != nil; e = e.Next() {
		h := e.Value.(*holder)
		old = append(old, line{h.name, h.number, h.metric, true, h.formerAliases})
	}
	current = make([]line, 0, len(n.byName)-len(old))
	for _, h := range n.byName {
		if h.state != retired {
			current = append(current, line{h.name, h.number, h.metric, false, h.formerAliases})
		}
	}
	return old, current
}

// Save implements statedir.Saver.
func (c *Catalog) Save(durable bool) error {
	if c.readOnly {
		return statedir.ErrReadOnly
	}
	c.mu.Lock()
	c.dirty = false
	oldInDoms, indoms := c.indoms.lines()
	oldMetrics, metrics := c.metrics.lines()
	c.mu.Unlock()

	f, err := c.dir.Create(c.file)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := write(f, append(oldInDoms, byName(indoms)...), append(oldMetrics, byName(metrics)...)); err != nil {
		return err
	}
	if durable && f.Replaces() {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return f.Commit()
}

func byName(lines []line) []line {
	slices.SortFunc(lines, func(a, b line) int { return cmp.Compare(a.name, b.name) })
	return lines
}

func write(to io.Writer, indoms, metrics []line) error {
	w := bufio.NewWriterSize(to, 64<<10) // it keeps the first error for Flush
	// Version 2 only adds former aliases. Without any, an earlier release can read the file.
	version := 1
	if slices.ContainsFunc(metrics, func(l line) bool { return len(l.formerAliases) > 0 }) {
		version = fileVersion
	}
	_, _ = fmt.Fprintf(w, "%s %d\n", fileKind, version)
	for _, l := range indoms {
		b := appendNumbers(append(w.AvailableBuffer(), "indom"...), l.number)
		_, _ = w.Write(append(statedir.AppendQuoted(b, l.name), '\n'))
	}
	for _, l := range metrics {
		_, _ = w.Write(append(appendMetric(w.AvailableBuffer(), l), '\n'))
		for _, alias := range l.formerAliases {
			b := statedir.AppendQuoted(append(w.AvailableBuffer(), "former"...), alias)
			_, _ = w.Write(append(statedir.AppendQuoted(b, l.name), '\n'))
		}
	}
	_, _ = w.WriteString("end\n")
	return w.Flush()
}

func appendMetric(b []byte, l line) []byte {
	kind, id, m := "metric", pcp.PMID(l.number), l.metric
	if l.retired {
		kind = "retired"
	} else if m.Pinned {
		kind = "pinned"
	}
	b = appendNumbers(append(b, kind...), uint32(id.Cluster()), uint32(id.Item()))
	b = statedir.AppendQuoted(b, l.name)
	b = appendNumbers(b, uint32(m.Desc.Type), uint32(m.Desc.InDom), uint32(m.Desc.Sem), uint32(m.Desc.Units))
	if l.retired {
		return b
	}
	b = statedir.AppendQuoted(b, m.Help)
	for _, alias := range m.Aliases {
		b = statedir.AppendQuoted(b, alias)
	}
	return b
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
		case "indom":
			// Nothing describes an instance domain, so there is nothing to await.
			if h := c.indoms.restore(f, f.Uint(), f.Quoted()); h != nil {
				c.indoms.retire(h)
			}
		case "metric", "pinned", "retired":
			c.parseMetric(f, kind)
		case "former":
			c.parseFormerAlias(f)
		default:
			return false
		}
		return true
	})
}

func (c *Catalog) parseMetric(f *statedir.Fields, kind string) {
	cluster, item, name := f.Uint(), f.Uint(), f.Quoted()
	id := pcp.NewPMID(0, int(cluster), int(item))
	if uint32(id.Cluster()) != cluster || uint32(id.Item()) != item {
		f.Fail(errors.New("the cluster or item is too large"))
	}
	m := &Metric{Name: name, Pinned: kind == "pinned", Desc: pcp.Desc{
		PMID: id, Type: pcp.Type(f.Uint()), InDom: pcp.InDomID(f.Uint()), Sem: pcp.Sem(f.Uint()), Units: pcp.Units(f.Uint()),
	}}
	if kind == "retired" {
		if h := c.metrics.restore(f, uint32(id), name); h != nil {
			h.metric = m
			c.metrics.retire(h)
		}
		return
	}
	for m.Help = f.Quoted(); len(f.Rest) > 0; {
		m.Aliases = append(m.Aliases, f.Quoted())
	}
	if h := c.metrics.restore(f, uint32(id), name); h != nil {
		h.metric = m
		c.metrics.setState(h, awaited)
	}
}

func (c *Catalog) parseFormerAlias(f *statedir.Fields) {
	alias, name := f.Quoted(), f.Quoted()
	switch h := c.metrics.byName[name]; {
	case f.End() != nil:
	case h == nil:
		f.Fail(fmt.Errorf("no line before it has the metric %.80q", name))
	default:
		c.metrics.addFormerAlias(h, alias)
	}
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
