package pdu

import (
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// A Relay decodes results whose values are to be sent on unread. It checks each
// value's framing but copies no block, and reuses its memory.
//
// Unlike [Decode], it needs the blocks of each set to lie together, in order and
// of one type, as every encoder writes them.
type Relay struct {
	result Result
	store  []Vector
	lists  [][]int32 // of instances; sets that follow each other may share one
	words  [][]byte  // of inline values
}

// Decode parses the agent's result p. What it returns refers to p, and is valid
// until the next call. It refuses any number of sets but n.
func (r *Relay) Decode(p PDU, n int) (*Result, error) {
	d, m := newDecoder(p), &r.result
	if m.Seconds, m.Fraction = int64(d.int32()), int64(d.int32()); d.count(2*wordSize) != n {
		d.fail("the number of value sets is not that of the metrics asked for")
		return nil, d.finish()
	}
	if len(r.store) < n {
		r.store, r.lists, r.words = make([]Vector, n), make([][]int32, n), make([][]byte, n)
	}
	m.Vectors = m.Vectors[:0]
	var previous []int32
	blockBytes := 0
	for i := 0; i < n && d.err == nil; i++ {
		v := &r.store[i]
		*v = Vector{PMID: pcp.PMID(d.uint32())}
		m.Vectors = append(m.Vectors, v)
		count := d.int()
		if count <= 0 {
			v.Code = pcp.Error(count)
			continue
		}
		format := Format(d.int32())
		pairs := d.take(d.bound(count, 2*wordSize) * 2 * wordSize)
		switch {
		case d.err != nil:
			continue
		case format == FormatInline:
			r.words[i] = appendValueWords(r.words[i][:0], pairs)
			v.typ, v.Data = pcp.TypeUint32, r.words[i]
		case format == FormatBlock || format == FormatStaticBlock:
			d.blockRun(v, pairs)
			blockBytes += len(v.Data)
		default:
			d.fail("a value set has an unknown format")
		}
		if !hasInstances(pairs, previous) {
			r.lists[i] = appendInstances(r.lists[i][:0], pairs)
			previous = r.lists[i]
		}
		v.Instances = previous
		if blockBytes > len(p) {
			d.fail("value sets share their blocks")
		}
	}
	d.take(blockBytes)
	return m, d.finish()
}

func appendValueWords(dst, pairs []byte) []byte {
	for dst = slices.Grow(dst, len(pairs)/2); len(pairs) >= 8; pairs = pairs[8:] {
		dst = append(dst, pairs[4], pairs[5], pairs[6], pairs[7])
	}
	return dst
}

func appendInstances(dst []int32, pairs []byte) []int32 {
	for dst = slices.Grow(dst, len(pairs)/8); len(pairs) >= 8; pairs = pairs[8:] {
		dst = append(dst, int32(be.Uint32(pairs)))
	}
	return dst
}

func hasInstances(pairs []byte, instances []int32) bool {
	if len(pairs) != 8*len(instances) {
		return false
	}
	for _, inst := range instances {
		if len(pairs) < 8 || int32(be.Uint32(pairs)) != inst {
			return false
		}
		pairs = pairs[8:]
	}
	return true
}

// blockRun points v at the blocks that begin where the first of pairs says. The
// other offsets are not read, because encoding v works them out again.
func (d *decoder) blockRun(v *Vector, pairs []byte) {
	start := int64(be.Uint32(pairs[wordSize:])) * wordSize
	if start < int64(d.offset()) || start+wordSize > int64(len(d.pdu)) {
		d.fail("a value's offset is outside the blocks")
		return
	}
	run := d.pdu[start:]
	v.Reset(v.PMID, pcp.Type(run[0]))
	size := -1
	switch {
	case v.header != 0:
		size = numberRun(run, v.header, len(pairs)/8)
	case v.typ >= pcp.TypeString && v.typ <= pcp.TypeHighResEvent:
		size = bytesRun(run, v.typ, len(pairs)/8)
	}
	if size < 0 {
		d.fail("a block is impossible, or unlike the others of its set")
		return
	}
	v.Data = run[:size:size]
}

// numberRun returns the length of n blocks with one header, or -1 if run does
// not begin with those.
func numberRun(run []byte, header uint32, n int) int {
	stride := blockLength(header)
	if n > len(run)/stride {
		return -1
	}
	for at := 0; at < n*stride; at += stride {
		if be.Uint32(run[at:at+wordSize]) != header {
			return -1
		}
	}
	return n * stride
}

// bytesRun is numberRun for blocks of type t, whose lengths vary.
func bytesRun(run []byte, t pcp.Type, n int) (size int) {
	for range n {
		block := run[size:]
		if len(block) < wordSize || pcp.Type(block[0]) != t {
			return -1
		}
		length := blockLength(be.Uint32(block))
		if length < wordSize || padded(length) > len(block) || t == pcp.TypeString && (length == wordSize || block[length-1] != 0) {
			return -1
		}
		size += padded(length)
	}
	return size
}

// Holds reports whether v's values can be read as type t. Inline values do not
// say whether they have a sign.
func (v *Vector) Holds(t pcp.Type) bool {
	if v.Format == FormatInline {
		return t == pcp.TypeInt32 || t == pcp.TypeUint32
	}
	return plainType(v.ValueType()) == plainType(t)
}

// Append adds the values of src, under other instance ids, to those of the same
// type that v has. If v has none it copies nothing, and both slices must stay
// unchanged until v is emptied.
func (v *Vector) Append(src *Vector, instances []int32) {
	if len(v.Instances) > 0 {
		v.Data, v.Instances = append(v.Data, src.Data...), append(v.Instances, instances...)
		return
	}
	v.Data, v.Instances, v.borrowed = slices.Clip(src.Data), slices.Clip(instances), true
	v.Code, v.Format, v.typ, v.header = 0, src.Format, src.typ, src.header
}

// Number returns the bits of the i'th value of a vector of numbers, as AddNumber takes them.
func (v *Vector) Number(i int) uint64 {
	switch {
	case v.Format == FormatInline:
		return uint64(be.Uint32(v.Data[i*wordSize:]))
	case v.ValueType() == pcp.TypeFloat32:
		return uint64(be.Uint32(v.Data[(2*i+1)*wordSize:]))
	}
	return be.Uint64(v.Data[i*size64+wordSize:])
}
