package instcache

import (
	"hash/maphash"
	"math/bits"
)

// A slot is a position in a table's entries.
type slot int32

const none slot = -1

var hashSeed = maphash.MakeSeed()

func hashString(s string) uint32 { return uint32(maphash.String(hashSeed, s)) }
func hashID(id int32) uint32     { return uint32(maphash.Comparable(hashSeed, id)) }

// An index finds slots by hash, with linear probing. Unlike a map it holds no
// keys: it is a third of the size, and the garbage collector need not scan it.
type index struct {
	cells []cell // none, or a power of two
	used  int
}

type cell struct {
	hash uint32
	ref  slot // the slot plus one, so that the zero cell is empty
}

// find returns the slot with that hash for which match holds, or none.
func (x *index) find(hash uint32, match func(slot) bool) slot {
	if x.used == 0 {
		return none
	}
	mask := uint32(len(x.cells) - 1)
	for i := hash & mask; x.cells[i].ref != 0; i = (i + 1) & mask {
		if c := x.cells[i]; c.hash == hash && match(c.ref-1) {
			return c.ref - 1
		}
	}
	return none
}

// guess sets each slot to the first with that hash, or none.
func (x *index) guess(hashes []uint32, slots []slot) {
	mask := uint32(len(x.cells) - 1)
	for i, hash := range hashes {
		if slots[i] = none; x.used > 0 {
			slots[i] = x.cells[hash&mask].ref - 1 // With no branch on it, the reads overlap.
		}
	}
	for i, hash := range hashes {
		if slots[i] != none {
			slots[i] = x.find(hash, func(slot) bool { return true })
		}
	}
}

func (x *index) add(hash uint32, s slot) {
	x.reserve(x.used + 1)
	x.place(cell{hash, s + 1})
}

func (x *index) place(c cell) {
	mask := uint32(len(x.cells) - 1)
	i := c.hash & mask
	for x.cells[i].ref != 0 {
		i = (i + 1) & mask
	}
	x.cells[i] = c
	x.used++
}

// reserve makes room for n slots in all, keeping a quarter of the cells empty.
func (x *index) reserve(n int) {
	if n+n/3 < len(x.cells) {
		return
	}
	old := x.cells
	*x = index{cells: make([]cell, 1<<bits.Len(uint(n+n/3)))}
	for _, c := range old {
		if c.ref != 0 {
			x.place(c)
		}
	}
}

// remove takes s out, if it is there.
func (x *index) remove(hash uint32, s slot) {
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

// remap follows a move of the entries, and shrinks the index to fit.
func (x *index) remap(moved []slot) {
	old := *x
	if *x = (index{}); old.used == 0 {
		return
	}
	x.reserve(old.used)
	for _, c := range old.cells {
		if c.ref != 0 {
			x.place(cell{c.hash, moved[c.ref-1] + 1})
		}
	}
}
