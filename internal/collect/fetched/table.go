package fetched

import (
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

	kept    labelledRows  // of the last fetch; never changed in place, as records share it
	same    int           // how many rows of this fetch have come as they did in the last
	differs bool          // some row has not
	fresh   labelledRows  // this fetch so far, once it differs from the last
	index   map[int32]int // into kept, once Reuse needs it
}

// labelledRows are two columns, which take less room than rows would.
type labelledRows struct {
	ids   []int32
	texts []packed.Text
}

// first returns the first n rows, in new columns with room for size.
func (r labelledRows) first(n, size int) labelledRows {
	return labelledRows{append(make([]int32, 0, size), r.ids[:n]...), append(make([]packed.Text, 0, size), r.texts[:n]...)}
}

// BeginFetch starts on the rows of a fetch.
func (t *Table) BeginFetch() { t.same, t.differs, t.fresh, t.index = 0, false, labelledRows{}, nil }

// Next adds a row to the fetch if it and all before it have come as they did in the last.
// If it returns false, the caller must call Reuse or Add.
func (t *Table) Next(id int32) bool {
	if !t.differs {
		if t.same < len(t.kept.ids) && t.kept.ids[t.same] == id {
			t.same++
			return true
		}
		if t.same == maxLabelled {
			return true
		}
		t.differs, t.fresh = true, t.kept.first(t.same, cap(t.kept.ids))
	}
	return len(t.fresh.ids) == maxLabelled
}

// Reuse adds a row to the fetch with the labels that it had in the last. If it
// returns false, the caller must call Add.
func (t *Table) Reuse(id int32) bool {
	if t.index == nil {
		t.index = make(map[int32]int, len(t.kept.ids)-t.same)
		for i := t.same; i < len(t.kept.ids); i++ {
			t.index[t.kept.ids[i]] = i
		}
	}
	i, known := t.index[id]
	if known {
		t.Add(id, t.kept.texts[i])
	}
	return known
}

// Add adds a row to the fetch with its labels.
func (t *Table) Add(id int32, labels packed.Text) {
	t.fresh.ids, t.fresh.texts = append(t.fresh.ids, id), append(t.fresh.texts, labels)
}

func (t *Table) endFetch() labelledRows {
	switch n := len(t.fresh.ids); {
	case !t.differs:
		t.keepFirst(t.same)
	case cap(t.fresh.ids) > n: // This gives back what was taken in advance.
		t.kept = t.fresh.first(n, n)
	default:
		t.kept = t.fresh
	}
	t.BeginFetch()
	return t.kept
}

func (t *Table) keepFirst(n int) { t.kept.ids, t.kept.texts = t.kept.ids[:n], t.kept.texts[:n] }

// ForgetLabels has the next fetch read every row's labels again.
func (t *Table) ForgetLabels() { t.keepFirst(0) }

// Close says that the table is no longer registered.
func (t *Table) Close() { t.closed.Store(true) }
