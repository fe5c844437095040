package pdu

import (
	"math"
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// MaxResult is the length that a result must stay within.
const MaxResult = 1 << 30

// What an agent may announce in place of a result's seconds.
const (
	LabelsChanged = 8
	NamesChanged  = 16
)

// Result answers a Fetch, or asks to store values.
type Result struct {
	Seconds  int64 // from an agent: LabelsChanged, NamesChanged, both or 0
	Fraction int64 // microseconds
	Vectors  []*Vector
}

// Type implements Message.
func (*Result) Type() Type { return TypeResult }

func (m *Result) encode(e *encoder) { m.encodeHead(e, math.MaxInt, nil) }

// Size returns the bytes that v adds to a result.
func (v *Vector) Size() int { return v.setSize() + len(v.blocks()) }

func (v *Vector) isEmpty() bool { return v.Code < 0 || len(v.Instances) == 0 }

func (v *Vector) setSize() int {
	if v.isEmpty() {
		return 2 * wordSize
	}
	return 3*wordSize + 2*wordSize*len(v.Instances)
}

func (v *Vector) blocks() []byte {
	if v.isEmpty() || v.Format == FormatInline {
		return nil
	}
	return v.Data
}

// encodeHead appends the value sets and each run of blocks shorter than apart.
// The longer runs must follow in order, and last says which of their sets the
// buffer holds already. It returns the length of the whole PDU.
func (m *Result) encodeHead(e *encoder, apart int, last *setMemo) int {
	m.encodeCounts(e)
	var setBytes, shortBytes int
	for _, v := range m.Vectors {
		setBytes += v.setSize()
		if n := len(v.blocks()); n < apart {
			shortBytes += n
		}
	}
	set := len(e.buf)
	short := set + setBytes
	long := short + shortBytes
	if last != nil {
		last.begin(cap(e.buf) >= long)
	}
	e.buf = slices.Grow(e.buf, setBytes+shortBytes)[:long]
	for _, v := range m.Vectors {
		if v.isLone64() {
			v.putLone64(e.buf[set:], e.buf[short:], short-e.start)
			set, short = set+loneSetSize, short+size64
			continue
		}
		v.putSetHead(e.buf[set:])
		if blocks := v.blocks(); len(blocks) < apart {
			v.putPairs(e.buf[set:], short-e.start)
			short += copy(e.buf[short:], blocks)
		} else {
			if !last.holds(v, set, long) {
				v.putPairs(e.buf[set:], long-e.start)
			}
			long += len(blocks)
		}
		set += v.setSize()
	}
	return long - e.start
}

func (m *Result) encodeCounts(e *encoder) {
	e.int32(int32(m.Seconds))
	e.int32(int32(m.Fraction))
	e.int(len(m.Vectors))
}

const loneSetSize = 5 * wordSize

// isLone64 spots a single value the size of a 64-bit number. A reply may have
// thousands, for which the general loops are mostly overhead.
func (v *Vector) isLone64() bool {
	return len(v.Instances) == 1 && len(v.Data) == size64 && v.Code >= 0
}

func (v *Vector) putLone64(set, block []byte, blockAt int) {
	set = set[:loneSetSize]
	be.PutUint64(set, uint64(v.PMID)<<32|1)
	be.PutUint32(set[8:], uint32(v.Format))
	putPair(set[12:], v.Instances[0], uint32(blockAt/wordSize))
	*(*[size64]byte)(block) = [size64]byte(v.Data)
}

func (v *Vector) putSetHead(dst []byte) {
	be.PutUint32(dst, uint32(v.PMID))
	if v.isEmpty() {
		be.PutUint32(dst[4:], uint32(min(v.Code, 0)))
		return
	}
	be.PutUint32(dst[4:], uint32(len(v.Instances)))
	be.PutUint32(dst[8:], uint32(v.Format))
}

// putPairs writes the rest of v's set, given where in the PDU its first block will be.
func (v *Vector) putPairs(dst []byte, firstBlock int) {
	if v.isEmpty() {
		return
	}
	pairs, data, word := dst[12:], v.Data, uint32(firstBlock/wordSize)
	switch {
	case v.Format == FormatInline:
		for i, inst := range v.Instances {
			putPair(pairs[8*i:], inst, be.Uint32(data[wordSize*i:]))
		}
	case v.header != 0:
		stride := uint32(blockLength(v.header) / wordSize)
		for i, inst := range v.Instances {
			putPair(pairs[8*i:8*i+8], inst, word)
			word += stride
		}
	default:
		at := 0
		for i, inst := range v.Instances {
			putPair(pairs[8*i:], inst, word+uint32(at/wordSize))
			at += padded(blockLength(be.Uint32(data[at:])))
		}
	}
}

func putPair(dst []byte, inst int32, word uint32) {
	be.PutUint64(dst, uint64(inst)<<32|uint64(word))
}

func (m *Result) decode(d *decoder) {
	m.Seconds, m.Fraction = int64(d.int32()), int64(d.int32())
	for range d.count(2 * wordSize) {
		m.Vectors = append(m.Vectors, d.valueSet())
	}
	firstBlock := d.offset()
	for _, v := range m.Vectors {
		if v.Format != FormatInline {
			v.Data = d.blocks(v.Data, firstBlock)
		}
	}
}

// valueSet reads a set, leaving each value's word in Data even if it is an offset.
func (d *decoder) valueSet() *Vector {
	v := &Vector{PMID: pcp.PMID(d.uint32())}
	n := d.int()
	if n <= 0 {
		v.Code = pcp.Error(n)
		return v
	}
	if v.Format = Format(d.int32()); v.Format < FormatInline || v.Format > FormatStaticBlock {
		d.fail("a value set has an unknown format")
	}
	v.Instances = make([]int32, d.bound(n, 2*wordSize))
	v.Data = make([]byte, 0, wordSize*len(v.Instances))
	for i := range v.Instances {
		v.Instances[i] = d.int32()
		v.Data = append(v.Data, d.take(wordSize)...)
	}
	return v
}

// blocks copies out the blocks at the given word offsets. Blocks may come in any
// order, but their sizes must add up to the rest of the PDU.
func (d *decoder) blocks(offsets []byte, firstBlock int) []byte {
	data := make([]byte, 0, min(len(d.rest), len(offsets)/wordSize*size64))
	for ; len(offsets) > 0 && d.err == nil; offsets = offsets[wordSize:] {
		at := int64(be.Uint32(offsets)) * wordSize
		if at < int64(firstBlock) || at+wordSize > int64(len(d.pdu)) {
			d.fail("a value's offset is outside the blocks")
			break
		}
		block := d.pdu[at:]
		length := blockLength(be.Uint32(block))
		if length < wordSize || padded(length) > len(block) {
			d.fail("a block's length is impossible")
			break
		}
		d.take(padded(length))
		data = append(data, block[:padded(length)]...)
	}
	return data
}
