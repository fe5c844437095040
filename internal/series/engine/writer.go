package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

var (
	errTwice = errors.New("the reading has it twice")
	errShape = errors.New("it is there already, with another type or unit")
)

// A Writer changes a Set. It comes from [Set.Snapshot] or [Set.Update], and is not
// safe for concurrent use. What it refuses, it notes for the log, and it goes on with the rest.
type Writer struct {
	set       *Set
	now       uint32               // counts snapshots, or the seconds of a Set that takes updates
	wrote     uint32               // when a metric was last declared
	added     map[Identity]*Metric // by this snapshot
	summaries map[Identity]*histogram.Summary
	*expiry   // nil unless the Set takes updates

	// Refused is the latest refusal. The caller may clear it.
	Refused  error
	unlogged []error // the first few since they were last logged

	key   []byte
	steps []labelset.Label
}

func (w *Writer) isUpdate() bool { return w.expiry != nil }

// Metric returns the metric that d describes. If that is refused it returns nil, for which
// the other methods do nothing. In a snapshot, a new description replaces the old metric
// and all its series.
func (w *Writer) Metric(d *Desc) *Metric {
	s, id := w.set, d.Identity()
	w.wrote = w.now
	m := w.added[id]
	if m == nil {
		m = s.metrics[id]
	}
	switch {
	case m == nil:
	case m.equal(d):
		m.written = w.now
		return m
	case w.isUpdate() || m.written == w.now:
		if m.Shape() != d.Shape() {
			w.Refuse(d.Family, errShape)
			return nil
		}
		return m
	}
	if err := s.quota.Take(metricCost(d)); err != nil {
		w.Refuse(d.Family, err)
		return nil
	}
	m = &Metric{Desc: *d, written: w.now}
	m.Family, m.Help = strings.Clone(d.Family), strings.Clone(d.Help) // They may be slices of a whole document.
	if id = m.Identity(); w.isUpdate() {
		s.metrics[id] = m
		s.version++
	} else {
		w.added[id] = m
	}
	return m
}

// Redescribe returns a metric that takes over the series of old, for a description that
// is complete only at the end of a snapshot. Its name and its type must be those of old.
// The snapshot must then be committed.
func (w *Writer) Redescribe(old *Metric, d *Desc) *Metric {
	s, id := w.set, d.Identity()
	s.quota.Force(metricCost(d))
	s.mu.Lock()
	defer s.mu.Unlock()
	old.changes++
	m := &Metric{Desc: *d, written: w.now, rows: old.rows, changes: old.changes, stagedTexts: old.stagedTexts}
	if old.rows = (index.Table[Row]{}); w.added[id] == old {
		s.drop(old)
	}
	w.added[id] = m
	return m
}

// Find returns the series of m that was inserted with key, or nil. A Row is valid
// until the next Insert.
func (w *Writer) Find(m *Metric, key []byte) *Row { return m.rows.Find(key) }

// Insert follows a Find that failed. It returns the series that has text's
// instance name, and adds that if need be.
func (w *Writer) Insert(m *Metric, key []byte, text packed.Text) (*Row, error) {
	s := w.set
	if !w.isUpdate() {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	r, err := m.rows.Insert(key, text, func() error { return s.quota.Take(SeriesCost(text)) })
	if before := m.contents; w.isUpdate() && err == nil {
		m.changes++
		if m.note(text); m.contents != before {
			s.version++
		}
	}
	return r, err
}

// Has reports whether this snapshot has given r a value.
func (w *Writer) Has(r *Row) bool { return !w.isUpdate() && r.staged != 0 }

// Put gives a series its value.
func (w *Writer) Put(r *Row, v Value) {
	if w.isUpdate() {
		r.value, r.staged = cellOf(v), w.stamp()
	} else {
		r.staged = cellOf(v)
	}
}

// Text returns s as a value for m in this snapshot.
func (w *Writer) Text(m *Metric, s string) Value {
	m.stagedTexts = append(m.stagedTexts, s)
	return Value(len(m.stagedTexts) - 1)
}

// Sample gives a value to the series with labels, whose instance is spelled as
// package labelset does. Of two in one snapshot, the first holds.
func (w *Writer) Sample(m *Metric, labels []labelset.Label, v Value) {
	w.key = appendKey(w.key[:0], labels)
	w.putOnce(m, w.row(m, w.key, func() []labelset.Label { return labels }), v)
}

// Add is Sample for an amount that is added to a float64, which starts at 0 in each snapshot.
func (w *Writer) Add(m *Metric, labels []labelset.Label, amount float64) {
	w.key = appendKey(w.key[:0], labels)
	r := w.row(m, w.key, func() []labelset.Label { return labels })
	if r == nil {
		return
	}
	total := r.staged
	if w.isUpdate() {
		total = r.value
	}
	if total != 0 {
		amount += total.get().float(m.Type)
	}
	w.Put(r, ValueOf(amount))
}

// Steps is Sample for each bucket or quantile of a series.
func Steps[N histogram.Number](w *Writer, m *Metric, labels []labelset.Label, steps []histogram.Step[N]) {
	w.key = appendKey(w.key[:0], labels)
	for _, step := range steps {
		key := binary.LittleEndian.AppendUint64(w.key, math.Float64bits(step.At))
		w.key = key[:len(w.key)]
		r := w.row(m, key, func() []labelset.Label {
			w.steps = append(append(w.steps[:0], labels...), labelset.Step(m.Step, step.At))
			return w.steps
		})
		if !w.putOnce(m, r, ValueOf(step.Value)) {
			return
		}
	}
}

// row returns the series of m with a key, or nil if it is refused. Only a new one needs its labels.
func (w *Writer) row(m *Metric, key []byte, labels func() []labelset.Label) *Row {
	if m == nil {
		return nil
	}
	if r := w.Find(m, key); r != nil {
		return r
	}
	r, err := w.Insert(m, key, labelset.Pack(labels()))
	w.Refuse(m.Family, err)
	return r
}

func (w *Writer) putOnce(m *Metric, r *Row, v Value) (ok bool) {
	if ok = r != nil && !w.Has(r); ok {
		w.Put(r, v)
	} else if r != nil {
		w.Refuse(m.Family, errTwice)
	}
	return ok
}

// appendKey appends bytes that differ if the labels do.
func appendKey(key []byte, labels []labelset.Label) []byte {
	for i := range labels {
		l := &labels[i]
		for _, s := range [...]string{l.Name, l.Value, l.Shown} {
			key = append(binary.AppendUvarint(key, uint64(len(s))), s...)
		}
		if l.Unnamed {
			key = append(key, 0, 0, 0)
		}
	}
	return key
}

// Refuse notes that something of a family was left out, unless err is nil.
func (w *Writer) Refuse(family string, err error) {
	const maxUnlogged = 8
	if err == nil {
		return
	}
	if w.Refused = fmt.Errorf("family %.200q: %w", family, err); len(w.unlogged) < maxUnlogged {
		w.unlogged = append(w.unlogged, w.Refused)
	}
}

func (w *Writer) takeUnlogged() (err error) {
	err, w.unlogged = errors.Join(w.unlogged...), nil
	return err
}
