// Package store holds the metrics and values of one source, and updates them
// from its documents.
//
// Exporters list the same series in the same order time after time. So each
// line is first compared with the series that came next last time, and usually
// nothing but its value is parsed.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
)

// A generation counts documents.
type generation uint32

// A series is one spelling of a name and labels. Several may share a Sample.
type series struct {
	text     string
	metric   *Metric
	sample   *Sample
	position int32 // in the latest document that had it
	seen     generation
	kind     Kinds
}

// A Store is not safe for concurrent use, and nor are its Metrics and Samples.
type Store struct {
	ids       *ids.Source
	filter    filter
	maxSeries int

	now          generation
	metrics      map[string]*Metric
	series       map[string]*series
	order, spare []*series
	gone         []*Metric // not yet reported
}

// New returns an empty Store for a source.
func New(source *config.Source, numbers *ids.Source) *Store {
	return &Store{
		ids: numbers, filter: filter{rules: &source.Rules}, maxSeries: int(source.Limits.MaxSeries),
		metrics: map[string]*Metric{}, series: map[string]*series{},
	}
}

// A Report says what a document held.
type Report struct {
	Series         int   // that have a value
	Overwritten    int   // samples replaced by a later one for the same instance
	FirstOverwrite int   // the line of the first such later one
	BadLines       int   // that were skipped
	FirstBad       error // what was wrong with the first of them

	// Changed has the new metrics in the document's order, and then those that
	// have other Kinds. One whose description changed is Gone, and its successor is new.
	Changed, Gone []*Metric
	Warnings      []error // about the new metrics
}

// An update is the reading of one document.
type update struct {
	*Store
	Report
	doc      []byte
	line     int
	next     int // the position in the old order of the series that should come next
	comments comments

	added      []*Metric
	unnumbered int       // how many of added have no number yet
	outdated   []*Metric // those that the document describes in another way
}

// A fatalError fails a whole document, and not just a line.
type fatalError struct{ error }

// Update replaces the values with those of doc, which it may modify but does
// not keep. After an error no Samples may be served.
func (s *Store) Update(ctx context.Context, doc []byte) (Report, error) {
	s.now++
	u := update{Store: s, doc: expo.LineFeeds(doc)}
	err := u.read(ctx)
	if len(u.outdated) > 0 {
		u.discard()
		for _, m := range u.outdated {
			s.drop(m)
		}
		return s.Update(ctx, doc)
	}
	if err == nil {
		err = u.rejection()
	}
	if err != nil {
		u.discard()
		return Report{BadLines: u.BadLines, FirstBad: u.FirstBad}, err
	}
	u.sweepSeries()
	u.Changed = u.added
	for _, m := range s.metrics {
		if m.seen != s.now {
			s.drop(m)
		} else if m.reported != 0 && m.reported != m.Kinds {
			u.Changed = append(u.Changed, m)
		}
		m.reported = m.Kinds
	}
	u.Gone, s.gone = s.gone, nil
	return u.Report, nil
}

func (s *Store) drop(m *Metric) {
	delete(s.metrics, m.Sample)
	s.gone, m.Samples = append(s.gone, m), nil
}

func (u *update) read(ctx context.Context) error {
	for line := range bytes.Lines(u.doc) {
		u.line++
		var err error
		if known, rest, ok := u.expected(line); ok {
			u.comments.noteSample(line)
			err = u.record(known, line, rest)
		} else {
			err = u.readUnexpected(line)
		}
		if err != nil {
			if _, fatal := errors.AsType[fatalError](err); fatal || errors.Is(err, config.ErrSlowPattern) {
				return err
			}
			if u.BadLines++; u.FirstBad == nil {
				u.FirstBad = fmt.Errorf("line %d: %w", u.line, err)
			}
		}
		if len(u.spare) > u.maxSeries {
			return fmt.Errorf("the document has more than %d series (MAXSERIES)", u.maxSeries)
		}
		if u.line%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (u *update) expected(line []byte) (known *series, rest []byte, ok bool) {
	if u.next >= len(u.order) {
		return nil, nil, false
	}
	known = u.order[u.next]
	if rest, ok = expo.CutKnown(line, known.text); ok {
		u.next++
	}
	return known, rest, ok
}

func (u *update) readUnexpected(line []byte) error {
	if line = expo.Trim(line); len(line) == 0 {
		return nil
	}
	if line[0] == '#' {
		u.comments.add(line)
		return nil
	}
	u.comments.noteSample(line)
	if u.filter.knownExcluded(expo.BareName(line)) {
		return nil
	}
	spelling, rest, err := expo.Cut(line)
	if err != nil {
		return err
	}
	found := u.series[string(spelling)]
	if found == nil {
		if found, err = u.addSeries(line, string(spelling), rest); found == nil {
			return err
		}
	} else if found.seen != u.now {
		u.next = int(found.position) + 1
	}
	return u.record(found, line, rest)
}

// record notes a line of a series, of which rest holds the value.
func (u *update) record(found *series, line, rest []byte) error {
	m, sample := found.metric, found.sample
	if found.seen != u.now {
		found.seen, found.position = u.now, int32(len(u.spare))
		u.spare = append(u.spare, found)
	}
	if m.seen != u.now {
		clear(m.Samples)
		m.seen, m.Samples, m.Kinds = u.now, m.Samples[:0], 0
		if m.comments != u.comments.sum {
			u.checkDescription(m, line)
		}
	}
	m.Kinds |= found.kind
	sample.seen = u.now
	if err := sample.set(m.Desc.Type, rest); err != nil {
		return err
	}
	sample.series = found.text
	if sample.valued == u.now {
		if u.Overwritten++; u.Overwritten == 1 {
			u.FirstOverwrite = u.line
		}
		return nil
	}
	sample.valued = u.now
	m.Samples = append(m.Samples, sample)
	u.Series++
	return nil
}

// discard forgets all series, and the metrics that the document added.
func (u *update) discard() {
	for _, m := range u.added {
		delete(u.metrics, m.Sample)
	}
	u.series, u.order, u.spare = map[string]*series{}, nil, nil
	for _, m := range u.metrics {
		m.instances, m.Samples = map[string]*Sample{}, nil
	}
}

// sweepSeries forgets the series that the document lacked.
func (u *update) sweepSeries() {
	if len(u.series) > len(u.spare) {
		for _, old := range u.order {
			if old.seen != u.now {
				delete(u.series, old.text)
			}
			if old.sample.seen != u.now {
				delete(old.metric.instances, old.sample.Instance)
			}
		}
	}
	clear(u.order)
	u.order, u.spare = u.spare, u.order[:0]
}
