package ids

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// The file is a header and then these lines, in which SOURCE is a source's own cluster:
//
//	source SOURCE CARRIED "name"
//	overflow SOURCE BLOCK CLUSTER
//	metric SOURCE NUMBER "sample name"
//	renamed SOURCE NUMBER "sample name"
const (
	fileKind    = "pmdaopenmetrics-ids"
	fileVersion = 1
)

var errEntry = errors.New("the entry is unknown, out of range or repeated")

func (l *Ledger) parse(lines *statedir.Lines) {
	if !lines.Next() || !lines.Header(fileKind, fileVersion) {
		return
	}
	for lines.Next() {
		if lines.Cut() {
			lines.Bad(statedir.ErrCutShort)
		} else if err := l.parseEntry(&statedir.Fields{Rest: lines.Text()}); err != nil {
			lines.Bad(err)
		}
	}
}

func (l *Ledger) parseEntry(f *statedir.Fields) error {
	kind, cluster, number := string(f.Word()), f.Uint(), f.Uint()
	var name string
	var overflow uint32
	if kind == "overflow" {
		overflow = f.Uint()
	} else {
		name = f.Quoted()
	}
	if err := f.End(); err != nil {
		return err
	}
	if cluster > lastCluster || overflow > lastCluster || number >= MaxNames {
		return errEntry
	}
	if kind == "source" && l.clusters.put(int(cluster), name) {
		l.source(name).carried = int(number)
		return nil
	}
	if int(cluster) >= len(l.clusters.names) {
		return errEntry
	}
	switch s := l.sources[l.clusters.names[cluster]]; {
	case s == nil:
		return errEntry
	case kind == "overflow" && overflow > cluster:
		s.overflow[int(number)] = int(overflow)
		l.nextOverflow = min(l.nextOverflow, int(overflow)-1)
	case (kind == "metric" || kind == "renamed") && s.metrics.put(int(number), name):
		if kind == "renamed" {
			s.renamed[name] = true
		}
	default:
		return errEntry
	}
	return nil
}

// Save is for the state directory to call.
func (l *Ledger) Save(durable bool) error {
	if l.readOnly {
		return statedir.ErrReadOnly
	}
	f, err := l.dir.Create(l.fileName())
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(l.format()); err != nil {
		return err
	}
	if durable && f.Replaces() {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return f.Commit()
}

func (l *Ledger) format() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := fmt.Appendf(nil, "%s %d\n", fileKind, fileVersion)
	entry := func(kind string, cluster, number int, name string) {
		b = append(statedir.AppendQuoted(fmt.Appendf(b, "%s %d %d", kind, cluster, number), name), '\n')
	}
	for cluster, name := range l.clusters.names {
		if cluster == 0 || name == "" {
			continue
		}
		s := l.source(name)
		entry("source", cluster, s.carried, name)
		for _, block := range slices.Sorted(maps.Keys(s.overflow)) {
			b = fmt.Appendf(b, "overflow %d %d %d\n", cluster, block, s.overflow[block])
		}
		for number, sample := range s.metrics.names {
			if s.renamed[sample] {
				entry("renamed", cluster, number, sample)
			} else if sample != "" {
				entry("metric", cluster, number, sample)
			}
		}
	}
	return b
}
