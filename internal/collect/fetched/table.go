package fetched

import (
	"slices"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/collect/packed"
)

// maxLabelled is how many rows of one fetch have their labels kept.
const maxLabelled = 100_000

// A Table stands for one table in a History, and keeps the labels of the rows of
// its last fetch. A row cannot be read once Collect has returned, so its labels
// are read when it is first fetched, and reused for as long as it stays.
//
// Apart from Close, its methods are called only under the table's guard.
type Table struct {
	closed atomic.Bool

	kept  []labelledRow // of the last fetch; never changed in place, as records share it
	same  int           // how many rows of this fetch have come as they did in the last
	fresh []labelledRow // this fetch so far, once it differs from the last
	index map[int32]int // into kept, once this fetch differs from the last
}

type labelledRow struct {
	id     int32
	labels packed.Text
}

// BeginFetch starts on the rows of a fetch.
func (t *Table) BeginFetch() { t.same, t.fresh, t.index = 0, nil, nil }

// Reuse adds a row to the fetch with the labels that it had in the last. If it
// returns false, the caller must call Add.
func (t *Table) Reuse(id int32) bool {
	if t.index == nil {
		if t.same < len(t.kept) && t.kept[t.same].id == id {
			t.same++
			return true
		}
		if t.same == maxLabelled {
			return true
		}
		t.fresh, t.index = slices.Clone(t.kept[:t.same]), make(map[int32]int, len(t.kept)-t.same)
		for i := t.same; i < len(t.kept); i++ {
			t.index[t.kept[i].id] = i
		}
	}
	if len(t.fresh) == maxLabelled {
		return true
	}
	i, known := t.index[id]
	if known {
		t.fresh = append(t.fresh, t.kept[i])
	}
	return known
}

// Add adds a row to the fetch with its labels.
func (t *Table) Add(id int32, labels packed.Text) { t.fresh = append(t.fresh, labelledRow{id, labels}) }

func (t *Table) endFetch() []labelledRow {
	if t.kept = t.kept[:t.same]; t.index != nil {
		t.kept = slices.Clone(t.fresh) // This gives back what append took in advance.
	}
	t.BeginFetch()
	return t.kept
}

// ForgetLabels has the next fetch read every row's labels again.
func (t *Table) ForgetLabels() { t.kept = nil }

// Close says that the table is no longer registered.
func (t *Table) Close() { t.closed.Store(true) }
