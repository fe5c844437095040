package pdu

import "slices"

// A Gather encodes results as parts for a vectored write, reusing its memory.
// Large runs of values are not copied: the parts refer to the vectors.
type Gather struct {
	head  []byte
	parts [][]byte
	last  setMemo
}

// gatherMin is the size from which a part of its own is cheaper than a copy.
const gatherMin = 4 << 10

// Encode returns the parts of m's PDU and its length. The parts are valid until
// the next call, and must not be modified.
func (g *Gather) Encode(m *Result) (parts [][]byte, size int) {
	e := encoder{buf: g.head[:0]}
	e.header(m.Type(), 0)
	size = m.encodeHead(&e, gatherMin, &g.last)
	be.PutUint32(e.buf, uint32(size))
	g.head = e.buf
	clear(g.parts)
	g.parts = append(g.parts[:0], g.head)
	if size == len(g.head) {
		return g.parts, size
	}
	for _, v := range m.Vectors {
		if blocks := v.blocks(); len(blocks) >= gatherMin {
			g.parts = append(g.parts, blocks)
		}
	}
	return g.parts, size
}

// EncodeSingles is Encode in one pass, for a result in which every vector has a
// single 64-bit number. For any other it returns nil.
func (g *Gather) EncodeSingles(m *Result) (parts [][]byte, size int) {
	e := encoder{buf: g.head[:0]}
	e.header(m.Type(), 0)
	m.encodeCounts(&e)
	set := len(e.buf)
	block := set + loneSetSize*len(m.Vectors)
	if size = block + size64*len(m.Vectors); size != len(g.head) || len(g.last.now) > 0 {
		return nil, 0 // The last result was of another kind, and this one is likely to be too.
	}
	for _, v := range m.Vectors {
		if !v.isLone64() {
			return nil, 0
		}
		v.putLone64(g.head[set:], g.head[block:], block)
		set, block = set+loneSetSize, block+size64
	}
	be.PutUint32(g.head, uint32(size))
	g.parts = append(g.parts[:0], g.head)
	return g.parts, size
}

// A setMemo remembers the large value sets of the last result. A set of numbers
// in blocks holds only instance ids and offsets, so while a client polls a table
// whose rows stay the same, two fifths of the reply need not be written again.
type setMemo struct {
	before, now []setLayout
	lists       [][]int32 // copies of the instance lists, which vectors share
	used        int       // lists, so far in this result
	latest      []int32   // the vectors' own slice for the last of those
	latestSame  bool
}

type setLayout struct {
	at, firstBlock, list int
	header               uint32
}

// begin starts a new result, in the same buffer if kept is set.
func (m *setMemo) begin(kept bool) {
	m.before, m.now, m.used, m.latest = m.now, m.before[:0], 0, nil
	if !kept {
		m.before = m.before[:0]
	}
}

// holds notes v's set, and reports whether the last result had the same one there.
func (m *setMemo) holds(v *Vector, at, firstBlock int) bool {
	if v.header == 0 {
		return false // its offsets depend on its values
	}
	if len(m.latest) != len(v.Instances) || &m.latest[0] != &v.Instances[0] {
		if m.used == len(m.lists) {
			m.lists = append(m.lists, nil)
		}
		list := &m.lists[m.used]
		if m.latestSame = slices.Equal(*list, v.Instances); !m.latestSame {
			*list = append((*list)[:0], v.Instances...)
		}
		m.latest = v.Instances
		m.used++
	}
	n, layout := len(m.now), setLayout{at, firstBlock, m.used, v.header}
	m.now = append(m.now, layout)
	return m.latestSame && n < len(m.before) && m.before[n] == layout
}
