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
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/text"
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
	Series      int   // that have a value
	Overwritten int   // samples replaced by a later one for the same instance
	BadLines    int   // that were skipped
	FirstBad    error // what was wrong with the first of them

	Added, Gone []*Metric
	Warnings    []error // about the descriptors of Added
}

// An update is the reading of one document.
type update struct {
	*Store
	Report
	doc      []byte
	line     int
	next     int // the position in the old order of the series that should come next
	comments comments
}

// Update replaces the values with those of doc, which it may modify but does
// not keep. After an error the metrics are the same as before, and their
// Samples must not be served as values.
func (s *Store) Update(ctx context.Context, doc []byte) (Report, error) {
	s.now++
	u := update{Store: s, doc: text.LineFeeds(doc)}
	err := u.read(ctx)
	if err == nil && u.Series == 0 && u.BadLines > 0 {
		// An error page is no reason to forget the metrics.
		err = fmt.Errorf("the document has no valid sample: %w", u.FirstBad)
	}
	u.sweepSeries(err != nil)
	if err != nil {
		for _, m := range u.Added {
			delete(s.metrics, m.Sample)
		}
		return Report{BadLines: u.BadLines, FirstBad: u.FirstBad}, err
	}
	for name, m := range s.metrics {
		if m.seen != s.now {
			delete(s.metrics, name)
			u.Gone = append(u.Gone, m)
		}
	}
	return u.Report, nil
}

func (u *update) read(ctx context.Context) error {
	for line := range bytes.Lines(u.doc) {
		u.line++
		var err error
		if known, rest, ok := u.expected(line); ok {
			u.comments.noteSample(line)
			err = u.record(known, rest)
		} else if err = u.readUnexpected(line); errors.Is(err, config.ErrSlowPattern) {
			return err
		}
		if err != nil {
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
	if line = text.Trim(line); len(line) == 0 {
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
	return u.record(found, rest)
}

// record notes a line of a series, of which rest holds the value.
func (u *update) record(found *series, rest []byte) error {
	m, sample := found.metric, found.sample
	if found.seen != u.now {
		found.seen, found.position = u.now, int32(len(u.spare))
		u.spare = append(u.spare, found)
	}
	if m.seen != u.now {
		clear(m.Samples)
		m.seen, m.Samples = u.now, m.Samples[:0]
	}
	sample.seen = u.now
	if err := sample.set(m.Desc.Type, rest); err != nil {
		return err
	}
	sample.series = found.text
	if sample.valued == u.now {
		u.Overwritten++
		return nil
	}
	sample.valued = u.now
	m.Samples = append(m.Samples, sample)
	u.Series++
	return nil
}

// sweepSeries forgets the series that the document lacked, or all of them.
func (u *update) sweepSeries(all bool) {
	if all {
		u.series, u.order, u.spare = map[string]*series{}, nil, nil
		for _, m := range u.metrics {
			m.instances = map[string]*Sample{}
		}
		return
	}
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
