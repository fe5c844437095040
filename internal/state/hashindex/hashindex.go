// Package hashindex finds the rows of a slice by their hashes.
package hashindex

import "math/bits"

// A Slot is a position in the slice.
type Slot int32

// None stands for a row that is not there.
const None Slot = -1

// An Index finds slots by hash, with linear probing. Unlike a map it holds no
// keys: it is a third of the size, and the garbage collector need not scan it.
type Index struct {
	cells []cell // none, or a power of two
	used  int
}

type cell struct {
	hash uint32
	ref  Slot // the slot plus one, so that the zero cell is empty
}

// Find returns the slot with that hash for which match holds, or None.
func (x *Index) Find(hash uint32, match func(Slot) bool) Slot {
	if x.used == 0 {
		return None
	}
	mask := uint32(len(x.cells) - 1)
	for i := hash & mask; x.cells[i].ref != 0; i = (i + 1) & mask {
		if c := x.cells[i]; c.hash == hash && match(c.ref-1) {
			return c.ref - 1
		}
	}
	return None
}

// Guess sets each slot to the first with that hash, or None.
func (x *Index) Guess(hashes []uint32, slots []Slot) {
	mask := uint32(len(x.cells) - 1)
	for i, hash := range hashes {
		if slots[i] = None; x.used > 0 {
			slots[i] = x.cells[hash&mask].ref - 1 // With no branch on it, the reads overlap.
		}
	}
	for i, hash := range hashes {
		if slots[i] != None {
			slots[i] = x.Find(hash, func(Slot) bool { return true })
		}
	}
}

// Add puts s in under a hash.
func (x *Index) Add(hash uint32, s Slot) {
	x.Reserve(x.used + 1)
	x.place(cell{hash, s + 1})
}

func (x *Index) place(c cell) {
	mask := uint32(len(x.cells) - 1)
	i := c.hash & mask
	for x.cells[i].ref != 0 {
		i = (i + 1) & mask
	}
	x.cells[i] = c
	x.used++
}

// Reserve makes room for n slots in all, keeping a quarter of the cells empty.
func (x *Index) Reserve(n int) {
	if n+n/3 < len(x.cells) {
		return
	}
	old := x.cells
	*x = Index{cells: make([]cell, 1<<bits.Len(uint(n+n/3)))}
	for _, c := range old {
		if c.ref != 0 {
			x.place(c)
		}
	}
}

// Cap returns the number of cells, each of which takes eight bytes.
func (x *Index) Cap() int { return len(x.cells) }

// Remove takes s out, if it is there.
func (x *Index) Remove(hash uint32, s Slot) {
	if x.used == 0 {
		return
	}
	mask := uint32(len(x.cells) - 1)
	gap := hash & mask
	for ; x.cells[gap].ref != s+1; gap = (gap + 1) & mask {
		if x.cells[gap].ref == 0 {
			return
		}
	}
	// Move back every later cell that a search could not reach across the gap.
	for i := (gap + 1) & mask; x.cells[i].ref != 0; i = (i + 1) & mask {
		if (i-x.cells[i].hash)&mask >= (i-gap)&mask {
			x.cells[gap], gap = x.cells[i], i
		}
	}
	x.cells[gap] = cell{}
	x.used--
}

// Remap follows a move of the entries, and shrinks the index to fit.
func (x *Index) Remap(moved []Slot) {
	old := *x
	if *x = (Index{}); old.used == 0 {
		return
	}
	x.Reserve(old.used)
	for _, c := range old.cells {
		if c.ref != 0 {
			x.place(cell{c.hash, moved[c.ref-1] + 1})
		}
	}
}
