package pdu

import (
	"fmt"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// MaxPayload is the most bytes that one value can hold, a string's NUL included.
const MaxPayload = 1<<24 - 1 - wordSize

// A Format says where a value set keeps its values.
type Format int32

// The formats. The last two mean the same on the wire.
const (
	FormatInline Format = iota // 32-bit integers, in the set itself
	FormatBlock
	FormatStaticBlock
)

// A Vector is one metric's part of a result. It holds its values already in
// wire form, so that a reply can be sent without touching them again.
//
// The Add methods append only values; the caller keeps Instances in step,
// which lets the columns of a table share one list.
type Vector struct {
	Data      []byte // a word for each value if Format is FormatInline, else a block
	header    uint32 // the first word of every block, if they are all alike
	Format    Format
	PMID      pcp.PMID
	Code      pcp.Error // if negative, it stands in for the values
	Instances []int32
	typ       pcp.Type
	single    [size64]byte // Data, until there is more than one number
	borrowed  bool         // Data is another vector's, and must not be reused
}

// Empty removes v's values or error, keeping its type and the memory of Data.
func (v *Vector) Empty() {
	if v.borrowed {
		v.Data, v.borrowed = nil, false
	}
	v.Data, v.Instances, v.Code = v.Data[:0], nil, 0
}

// Reset empties v for values of type t.
func (v *Vector) Reset(id pcp.PMID, t pcp.Type) {
	v.Empty()
	v.PMID, v.typ, v.Format, v.header = id, t, FormatBlock, 0
	switch t {
	case pcp.TypeInt32, pcp.TypeUint32:
		v.Format = FormatInline
	case pcp.TypeFloat32:
		v.header = blockHeader(t, 4)
	case pcp.TypeInt64, pcp.TypeUint64, pcp.TypeFloat64:
		v.header = blockHeader(t, 8)
	case pcp.TypeStaticAggregate, pcp.TypeEvent, pcp.TypeHighResEvent:
		v.Format = FormatStaticBlock
	default:
	}
}

func blockHeader(t pcp.Type, payload int) uint32 { return uint32(t)<<24 | uint32(wordSize+payload) }

// blockLength returns the length that a block's first word states, less padding.
func blockLength(header uint32) int { return int(header & (1<<24 - 1)) }

// extend lengthens Data by n bytes and returns them. It doubles the memory where
// append would add a quarter, which leaves far less garbage.
func (v *Vector) extend(n int) []byte {
	start := len(v.Data)
	if v.Data == nil {
		v.Data = v.single[:0]
	}
	if cap(v.Data)-start < n {
		v.Data = append(make([]byte, 0, 2*start+n), v.Data...)
	}
	v.Data = v.Data[:start+n]
	return v.Data[start:]
}

// HoldsNumbers reports whether v is for numbers of any type.
func (v *Vector) HoldsNumbers() bool { return v.header != 0 || v.Format == FormatInline }

// size64 is the length of the block of a 64-bit number.
const size64 = 12

// Reserve makes room for n numbers in all, and if that takes memory, for a few more.
func (v *Vector) Reserve(n int) {
	if size := n * max(wordSize, blockLength(v.header)); size > cap(v.Data) {
		v.Data = append(make([]byte, 0, max(size+size/16, 2*len(v.Data))), v.Data...)
	}
}

// AddNumber appends a number of v's type, given as its bits.
func (v *Vector) AddNumber(bits uint64) {
	if n := len(v.Data); blockLength(v.header) == size64 && cap(v.Data)-n >= size64 {
		v.Data = v.Data[:n+size64]
		put64((*[size64]byte)(v.Data[n:]), v.header, bits)
		return
	}
	v.AddNumbers([]uint64{bits}, 1, 1)
}

func put64(block *[size64]byte, header uint32, bits uint64) {
	be.PutUint32(block[:4], header)
	be.PutUint64(block[4:], bits)
}

// AddNumbers is AddNumber for n elements of bits that are stride apart.
func (v *Vector) AddNumbers(bits []uint64, stride, n int) {
	switch header := v.header; {
	case v.Format == FormatInline:
		for i, dst := 0, v.extend(n*wordSize); len(dst) >= wordSize; i, dst = i+stride, dst[wordSize:] {
			be.PutUint32(dst, uint32(bits[i]))
		}
	case v.typ == pcp.TypeFloat32:
		for i, dst := 0, v.extend(n*8); len(dst) >= 8; i, dst = i+stride, dst[8:] {
			be.PutUint64(dst, uint64(header)<<32|uint64(uint32(bits[i])))
		}
	default:
		dst := v.extend(n * size64)
		for i, at := 0, 0; at+size64 <= len(dst); i, at = i+stride, at+size64 {
			put64((*[size64]byte)(dst[at:at+size64]), header, bits[i])
		}
	}
}

// SetSingle makes a number the only value of v, under the given instances.
func (v *Vector) SetSingle(instances []int32, bits uint64) {
	if v.isLone64() && &v.Instances[0] == &instances[0] && blockLength(v.header) == size64 && !v.borrowed {
		be.PutUint64(v.Data[wordSize:], bits)
		return
	}
	v.Empty()
	v.AddNumber(bits)
	v.Instances = instances
}

// AddBytes appends a string, or the payload of any other type held in a block.
func (v *Vector) AddBytes(s string) error {
	size := len(s)
	if v.typ == pcp.TypeString {
		if strings.IndexByte(s, 0) >= 0 {
			s = withoutNUL(s)
		}
		size = len(s) + 1
	}
	if size > MaxPayload {
		return fmt.Errorf("a value takes %d bytes, the limit is %d: %w", size, MaxPayload, pcp.ErrTooBig)
	}
	if len(v.Data) > MaxResult {
		return fmt.Errorf("the values take over %d bytes: %w", MaxResult, pcp.ErrTooBig)
	}
	block := v.extend(wordSize + padded(size))
	// The header and the payload overwrite whatever of this word is not padding.
	be.PutUint32(block[len(block)-wordSize:], 0x7e7e7e7e)
	be.PutUint32(block, blockHeader(v.typ, size))
	if copy(block[wordSize:], s) < size {
		block[wordSize+len(s)] = 0
	}
	return nil
}

// withoutNUL keeps C clients from silently losing the rest of a string.
func withoutNUL(s string) string { return strings.ReplaceAll(s, "\x00", "\uFFFD") }

// AddValue appends x, which must have v's type.
func (v *Vector) AddValue(x pcp.Value) error {
	switch t := x.Type(); {
	case t != v.typ:
		return fmt.Errorf("a value of type %v among those of type %v: %w", t, v.typ, pcp.ErrType)
	case HoldsEvents(t):
		payload, err := appendEvents(nil, t, x.Events())
		if err != nil {
			return err
		}
		return v.AddBytes(string(payload))
	case t == pcp.TypeString || t == pcp.TypeAggregate:
		return v.AddBytes(bytesOf(x))
	default:
		v.AddNumber(bitsOf(x))
		return nil
	}
}

// Samples decodes v's values, checking that they are well-formed values of type
// t. Errors wrap pcp.ErrConv.
func (v *Vector) Samples(t pcp.Type) ([]pcp.Sample, error) {
	samples := make([]pcp.Sample, len(v.Instances))
	rest := v.Data
	for i, inst := range v.Instances {
		var x pcp.Value
		var err error
		if x, rest, err = v.nextValue(t, rest); err != nil {
			return nil, fmt.Errorf("metric %v, instance %d: %w: %w", v.PMID, inst, err, pcp.ErrConv)
		}
		samples[i] = pcp.Sample{PMID: v.PMID, Instance: inst, Value: x}
	}
	return samples, nil
}

func (v *Vector) nextValue(t pcp.Type, data []byte) (x pcp.Value, rest []byte, err error) {
	if v.Format == FormatInline {
		if t != pcp.TypeInt32 && t != pcp.TypeUint32 && t != pcp.TypeFloat32 {
			return x, nil, fmt.Errorf("a 32-bit value where the type is %v", t)
		}
		x, err = parsePayload(t, data[:wordSize])
		return x, data[wordSize:], err
	}
	header := be.Uint32(data)
	payload, rest := data[wordSize:blockLength(header)], data[padded(blockLength(header)):]
	switch got := pcp.Type(header >> 24); {
	case plainType(got) != plainType(t):
		return x, nil, fmt.Errorf("a value of type %v where the type is %v", got, t)
	case t == pcp.TypeInt32 || t == pcp.TypeUint32:
		return x, nil, fmt.Errorf("a value of type %v in a block", t)
	case HoldsEvents(t):
		x, err = parseEvents(t, payload)
	case t == pcp.TypeString:
		text, _, terminated := strings.Cut(string(payload), "\x00")
		if x = pcp.ValueOf(text); !terminated {
			err = fmt.Errorf("a string of %d bytes without its NUL", len(payload))
		}
	default:
		x, err = parsePayload(t, payload)
	}
	return x, rest, err
}

// ValueType returns the type that v's values state, which for inline values is
// pcp.TypeUint32 whatever their sign.
func (v *Vector) ValueType() pcp.Type {
	if v.Format == FormatInline || len(v.Data) == 0 {
		return pcp.TypeUint32
	}
	return pcp.Type(v.Data[0])
}

// String renders the start of v, for traces.
func (v *Vector) String() string {
	if v.Code < 0 {
		return fmt.Sprintf("%v: %v", v.PMID, v.Code)
	}
	const shown = 8
	start := *v
	start.Instances = v.Instances[:min(shown, len(v.Instances))]
	samples, err := start.Samples(v.ValueType())
	if err != nil {
		return err.Error()
	}
	text := v.PMID.String() + ":"
	for _, s := range samples {
		if s.Value.Type() == pcp.TypeString {
			text += fmt.Sprintf(" [%d]=%.80q", s.Instance, s.Value)
		} else {
			text += fmt.Sprintf(" [%d]=%.80s", s.Instance, s.Value)
		}
	}
	if len(v.Instances) == 0 || len(v.Instances) > shown {
		text += fmt.Sprintf(" (%d values)", len(v.Instances))
	}
	return text
}

func plainType(t pcp.Type) pcp.Type {
	if t == pcp.TypeStaticAggregate {
		return pcp.TypeAggregate
	}
	return t
}
