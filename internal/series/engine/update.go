package engine

import "time"

// sweepsPerExpiry is how often series are checked in each period of expiry.
const sweepsPerExpiry = 16

// Update begins a change to some series, which clients wait for. Done ends it.
func (s *Set) Update() *Writer {
	s.mu.Lock()
	w := &s.writer
	if w.set == nil {
		w.set, w.isUpdate, s.metrics, s.began = s, true, map[identity]*Metric{}, time.Now()
	}
	w.updates++
	if s.Expire > 0 {
		if w.now = uint32(time.Since(s.began) / time.Second); w.now >= s.sweepAt {
			s.sweep(w.now)
		}
	}
	return w
}

// Done ends an update.
func (w *Writer) Done() { w.set.mu.Unlock() }

// sweep removes the series that have expired, and the metrics that have no others.
func (s *Set) sweep(now uint32) {
	s.sweepAt = now + 1 + uint32(s.Expire/sweepsPerExpiry/time.Second)
	for _, m := range s.metrics {
		s.settle(m, func(r *Row) bool { return time.Duration(now-r.written)*time.Second <= s.Expire })
		if m.rows.Len() == 0 {
			s.drop(m)
		}
	}
}
