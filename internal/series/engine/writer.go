package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// The reasons for which a Writer refuses something.
var (
	ErrTwice = errors.New("the reading has it twice")
	errShape = errors.New("it is there already, with another type or unit")
)

// A Writer changes a Set. It comes from [Set.Snapshot] or [Set.Update], and is not
// safe for concurrent use.
type Writer struct {
	set      *Set
	isUpdate bool
	now      uint32               // counts snapshots, or the seconds of a Set that takes updates
	updates  Value                // counts the calls of Update
	added    map[identity]*Metric // by this snapshot

	wrote   uint32  // when a metric was last declared
	refused []error // the first few since they were last logged

	key   []byte
	steps []labelset.Label
}

// Metric returns the metric that d describes. In a snapshot, a new description
// replaces the old metric and all its series.
func (w *Writer) Metric(d *Desc) (*Metric, error) {
	s, id := w.set, d.identity()
	w.wrote = w.now
	m := w.added[id]
	if m == nil {
		m = s.metrics[id]
	}
	switch {
	case m == nil:
	case m.equal(d):
		m.written = w.now
		return m, nil
	case w.isUpdate || m.written == w.now:
		if m.Shape() != d.Shape() {
			return nil, errShape
		}
		return m, nil
	}
	if err := s.take(metricCost(d)); err != nil {
		return nil, err
	}
	m = &Metric{Desc: *d, written: w.now}
	m.Family, m.Help = strings.Clone(d.Family), strings.Clone(d.Help) // They may be slices of a whole document.
	if id = m.identity(); w.isUpdate {
		s.metrics[id] = m
		s.changed()
	} else {
		w.added[id] = m
	}
	return m, nil
}

// Redescribe returns a metric that takes over the series of old, for a description that
// is complete only at the end of a snapshot. Its name and its type must be those of old.
// The snapshot must then be committed.
func (w *Writer) Redescribe(old *Metric, d *Desc) *Metric {
	s, id := w.set, d.identity()
	if s.Quota != nil {
		s.Quota.Force(metricCost(d))
	}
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
	if !w.isUpdate {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	r, err := m.rows.Insert(key, text, func() error { return s.take(seriesCost(text)) })
	if before := m.contents; w.isUpdate && err == nil {
		m.changes++
		if m.note(text); m.contents != before {
			s.changed()
		}
	}
	return r, err
}

// Has reports whether this snapshot has given r a value.
func (w *Writer) Has(r *Row) bool { return !w.isUpdate && r.written == w.now }

// Put gives a series of m its value.
func (w *Writer) Put(m *Metric, r *Row, v Value) {
	if m.written, r.written, r.staged = w.now, w.now, v; w.isUpdate {
		r.value, r.served, r.staged = v, true, w.updates
	}
}

// Text returns s as a value for m in this snapshot.
func (w *Writer) Text(m *Metric, s string) Value {
	m.stagedTexts = append(m.stagedTexts, s)
	return Value(len(m.stagedTexts) - 1)
}

// Sample gives a value to the series with labels, whose instance is spelled as
// package labelset does. Of two in one snapshot, the first holds.
func (w *Writer) Sample(m *Metric, labels []labelset.Label, v Value) error {
	r, err := w.row(m, labels)
	if err == nil {
		w.Put(m, r, v)
	}
	return err
}

// Add is Sample for an amount that is added to a float64, which starts at 0 in each snapshot.
func (w *Writer) Add(m *Metric, labels []labelset.Label, amount float64) error {
	r, err := w.row(m, labels)
	if r == nil {
		return err
	}
	if w.isUpdate {
		amount += r.value.float(m.Type)
	} else if w.Has(r) {
		amount += r.staged.float(m.Type)
	}
	w.Put(m, r, ValueOf(amount))
	return nil
}

func (w *Writer) row(m *Metric, labels []labelset.Label) (r *Row, err error) {
	w.key = appendKey(w.key[:0], labels)
	if r = w.Find(m, w.key); r == nil {
		r, err = w.Insert(m, w.key, labelset.Pack(labels))
	}
	return r, w.check(r, err)
}

func (w *Writer) check(r *Row, err error) error {
	if err == nil && w.Has(r) {
		return ErrTwice
	}
	return err
}

// Steps is Sample for each bucket or quantile of a series.
func Steps[N histogram.Number](w *Writer, m *Metric, labels []labelset.Label, steps []histogram.Step[N]) (err error) {
	w.key = appendKey(w.key[:0], labels)
	for _, step := range steps {
		key := binary.LittleEndian.AppendUint64(w.key, math.Float64bits(step.At))
		w.key = key[:len(w.key)]
		r := w.Find(m, key)
		if r == nil {
			w.steps = append(append(w.steps[:0], labels...), labelset.Label{Name: m.Step, Value: strconv.FormatFloat(step.At, 'g', -1, 64)})
			r, err = w.Insert(m, key, labelset.Pack(w.steps))
		}
		if err = w.check(r, err); err != nil {
			return err
		}
		w.Put(m, r, ValueOf(step.Value))
	}
	return nil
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

// Refuse notes for the log that something of a family was left out, unless err is nil.
func (w *Writer) Refuse(family string, err error) {
	const maxRefused = 8
	if err != nil && len(w.refused) < maxRefused {
		w.refused = append(w.refused, fmt.Errorf("family %.200q: %w", family, err))
	}
}

func (w *Writer) takeRefused() (err error) {
	err, w.refused = errors.Join(w.refused...), nil
	return err
}

func (w *Writer) wroteAny() bool { return w.wrote == w.now }
