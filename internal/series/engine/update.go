package engine

import (
	"context"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
)

// sweepsPerExpiry is how often series are checked in each period of expiry.
const sweepsPerExpiry = 16

// An expiry is what only the Writer of a Set that takes updates needs.
type expiry struct {
	expire  time.Duration
	began   time.Time
	sweepAt uint32
	updates uint32 // counts the calls of Update
}

// TakeUpdates makes s a set that takes updates. A stored series lasts for expire after
// its last one, or for ever if that is not positive.
func (s *Set) TakeUpdates(expire time.Duration) {
	s.writer.expiry = &expiry{expire: expire, began: time.Now()}
}

// Updated returns a source that serves a set which takes updates.
func (s *Set) Updated() *pmda.Tree {
	return s.tree(func(context.Context, *ratelog.Log) (refused, err error) {
		w := s.Update() // This removes what has expired.
		defer w.Done()
		return w.takeUnlogged(), nil
	})
}

// Update begins a change to some series, which clients wait for. Done ends it.
func (s *Set) Update() *Writer {
	s.mu.Lock()
	w := &s.writer
	w.updates++
	if w.now = uint32(time.Since(w.began) / time.Second); w.expire > 0 && w.now >= w.sweepAt {
		w.sweepAt = w.now + 1 + uint32(w.expire/sweepsPerExpiry/time.Second)
		for _, m := range s.metrics {
			s.settle(m, func(r *Row) bool { return time.Duration(w.now-uint32(r.staged>>32))*time.Second <= w.expire })
			if m.rows.Len() == 0 && m.computed == nil {
				s.drop(m)
			}
		}
	}
	return w
}

// Compute returns the metric that d describes, whose series are those of c. It takes the
// place of any other with that identity, and lasts until Remove. The caller limits and expires it.
func (w *Writer) Compute(d *Desc, c Computed) *Metric {
	s := w.set
	m := s.metrics[d.Identity()]
	if m != nil && m.computed == c && m.equal(d) {
		return m
	}
	if m != nil {
		s.drop(m)
	}
	s.quota.Force(metricCost(d))
	m = &Metric{Desc: *d, computed: c}
	s.metrics[d.Identity()] = m
	s.version++
	return m
}

// Remove takes a metric out, with all that is derived from it.
func (w *Writer) Remove(m *Metric) {
	w.set.drop(m)
	delete(w.summaries, m.Identity())
}

// stamp returns the time and the number of this update.
func (w *Writer) stamp() cell { return cell(w.now)<<32 | cell(w.updates) }

// Done ends an update.
func (w *Writer) Done() { w.set.mu.Unlock() }
