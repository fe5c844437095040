package engine

import (
	"cmp"
	"slices"
)

// maxMissing is how many metrics stay listed that only failed snapshots have lacked.
const maxMissing = 10_000

// Snapshot begins to replace all that s holds. Clients are served the last snapshot
// until this one ends, with Commit, CommitPart or Abort.
func (s *Set) Snapshot() *Writer {
	s.writing.Lock()
	s.writer.now++
	return &s.writer
}

// Commit serves the snapshot, and removes whatever it lacks.
func (w *Writer) Commit() { w.commit(0) }

// CommitPart serves a snapshot that failed in part. The failure does not say which
// metrics it cost, so all that are missing stay, and fail.
func (w *Writer) CommitPart() { w.commit(maxMissing) }

func (w *Writer) commit(keepMissing int) {
	s := w.set
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, m := range w.added {
		if old := s.metrics[id]; old != nil {
			s.drop(old)
		}
		s.metrics[id] = m
		s.version++
	}
	clear(w.added)

	var missing []*Metric
	for _, m := range s.metrics {
		if m.missing = m.written != w.now; m.missing {
			missing = append(missing, m)
			continue
		}
		m.texts, m.stagedTexts = m.stagedTexts, m.texts[:0]
		s.settle(m, func(r *Row) bool {
			r.value, r.staged = r.staged, 0
			return r.value != 0
		})
	}
	slices.SortFunc(missing, func(a, b *Metric) int { return cmp.Compare(b.written, a.written) })
	for _, m := range missing[min(keepMissing, len(missing)):] {
		s.drop(m)
	}
}

// Abort leaves the last snapshot as it was.
func (w *Writer) Abort() {
	s := w.set
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range w.added {
		s.drop(m)
	}
	clear(w.added)
	for _, m := range s.metrics {
		m.stagedTexts = m.stagedTexts[:0]
		s.settle(m, func(r *Row) bool {
			r.staged = 0
			return r.value != 0
		})
	}
}
