package ids

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// docs/state.md describes the file. Version 1 has no displaced lines, and no states.
const (
	fileKind    = "pmdaopenmetrics-ids"
	fileVersion = 2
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
	for _, s := range l.sources {
		for _, cluster := range s.overflow {
			if cluster >= len(l.clusters.names) { // The others were taken from sources that are gone.
				l.nextOverflow = min(l.nextOverflow, cluster-1)
			}
		}
	}
}

// An entry is one line of the file.
type entry struct {
	kind            string
	cluster, number int
	name            string
	overflow        int
	record          Record
}

func readEntry(f *statedir.Fields) (e entry, err error) {
	kind, cluster, number := string(f.Word()), f.Uint(), f.Uint()
	var overflow uint32
	if kind == "overflow" {
		overflow = f.Uint()
	} else {
		e.name = f.Quoted()
	}
	if len(f.Rest) > 0 && (kind == "metric" || kind == "renamed") {
		if e.record.State = State(f.Word()); len(f.Rest) > 0 {
			e.record.Name = f.Quoted()
		}
	}
	if err := f.End(); err != nil {
		return e, err
	}
	if cluster > lastCluster || overflow > lastCluster || number >= MaxNames || !slices.Contains([]State{"", Unseen, Served, Given, Numbered}, e.record.State) {
		return e, errEntry
	}
	e.kind, e.cluster, e.number, e.overflow, e.record.Renamed = kind, int(cluster), int(number), int(overflow), kind == "renamed"
	return e, nil
}

func (l *Ledger) parseEntry(f *statedir.Fields) error {
	e, err := readEntry(f)
	if err != nil {
		return err
	}
	var s *Source
	if e.cluster < len(l.clusters.names) {
		s = l.sources[l.clusters.names[e.cluster]]
	}
	switch {
	case e.kind == "source" && l.clusters.put(e.cluster, e.name):
		l.source(e.name).carried = e.number
	case e.kind == "displaced" && e.cluster > 0:
		l.displaced[e.cluster] = e.name
	case s == nil:
		return errEntry
	case e.kind == "overflow" && e.overflow > 0 && e.overflow != e.cluster:
		s.overflow[e.number] = e.overflow
	case (e.kind == "metric" || e.kind == "renamed") && s.metrics.put(e.number, e.name):
		s.records[e.name] = e.record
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
	for _, cluster := range slices.Sorted(maps.Keys(l.displaced)) {
		b = entry{kind: "displaced", cluster: cluster, name: l.displaced[cluster]}.append(b)
	}
	for cluster, name := range l.clusters.names {
		if cluster == 0 || name == "" {
			continue
		}
		s := l.source(name)
		b = entry{kind: "source", cluster: cluster, number: s.carried, name: name}.append(b)
		for _, block := range slices.Sorted(maps.Keys(s.overflow)) {
			b = fmt.Appendf(b, "overflow %d %d %d\n", cluster, block, s.overflow[block])
		}
		for number, key := range s.metrics.names {
			e := entry{kind: "metric", cluster: cluster, number: number, name: key, record: s.records[key]}
			if e.record.Renamed {
				e.kind = "renamed"
			}
			if key != "" {
				b = e.append(b)
			}
		}
	}
	return b
}

func (e entry) append(b []byte) []byte {
	b = statedir.AppendQuoted(fmt.Appendf(b, "%s %d %d", e.kind, e.cluster, e.number), e.name)
	if e.record.State != "" {
		if b = append(append(b, ' '), e.record.State...); e.record.Name != "" {
			b = statedir.AppendQuoted(b, e.record.Name)
		}
	}
	return append(b, '\n')
}
