package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pmdago/pmda/internal/naming/otel"
)

// Limits on attributes.
const (
	maxAttributes = 128 // of a point, a scope or a resource
	maxDepth      = 8   // of lists and maps within a value
	maxValue      = 64 << 10
)

var (
	errAttributes = fmt.Errorf("over %d attributes", maxAttributes)
	errDepth      = fmt.Errorf("an attribute's value is nested over %d deep", maxDepth)
	errValue      = fmt.Errorf("an attribute's list or map takes over %d bytes", maxValue)
)

// Attributes are those of a point, a scope or a resource, as yet unread.
type Attributes struct {
	// Raw is equal only for equal attributes of the same kind of message.
	Raw   []byte
	field uint64
}

// A Pair is an attribute, whose value is as yet unread.
type Pair struct {
	Key   []byte
	Value Value
}

// Pairs returns the attributes in the memory of room, sorted by key. Of several
// with one key it keeps the last, as an SDK does. With an error it returns those that it
// has read, which may still name a service.
func (a Attributes) Pairs(room []Pair) ([]Pair, error) {
	pairs, r := room[:0], reader{rest: a.Raw}
	for len(pairs) < 8*maxAttributes && r.next() {
		if r.tag != a.field<<3|delimited {
			continue
		}
		pair, err := parsePair(r.bytes)
		if err != nil {
			return pairs, err
		}
		i, found := len(pairs), false
		if i > 0 && bytes.Compare(pairs[i-1].Key, pair.Key) >= 0 {
			i, found = slices.BinarySearchFunc(pairs, pair.Key, func(p Pair, key []byte) int { return bytes.Compare(p.Key, key) })
		}
		if found {
			pairs[i] = pair
		} else {
			pairs = slices.Insert(pairs, i, pair)
		}
	}
	if len(pairs) > maxAttributes {
		return pairs, errAttributes
	}
	return pairs, r.err
}

func parsePair(message []byte) (pair Pair, _ error) {
	r := reader{rest: message}
	for r.next() {
		switch r.tag {
		case 1<<3 | delimited:
			pair.Key = r.bytes
		case 2<<3 | delimited:
			pair.Value = r.merged(pair.Value)
		}
	}
	return pair, r.err
}

// A Value is an AnyValue.
type Value []byte

// The tags of the kinds of value.
const (
	stringTag = 1<<3 | delimited
	boolTag   = 2<<3 | varint
	intTag    = 3<<3 | varint
	doubleTag = 4<<3 | fixed64
	listTag   = 5<<3 | delimited
	mapTag    = 6<<3 | delimited
	bytesTag  = 7<<3 | delimited
)

// field returns the one field that holds v. An empty value has the tag 0.
func (v Value) field() (last reader) {
	r := reader{rest: v}
	for r.next() {
		switch r.tag {
		case listTag, mapTag:
			if r.tag != last.tag {
				last.bytes = nil
			}
			last.tag, last.bytes = r.tag, r.merged(last.bytes)
		case stringTag, boolTag, intTag, doubleTag, bytesTag:
			last = r
		}
	}
	last.err = r.err
	return last
}

// Text returns v if it is a string, and otherwise nil.
func (v Value) Text() []byte {
	if f := v.field(); f.tag == stringTag {
		return f.bytes
	}
	return nil
}

// Read returns v in the spellings that PCP needs.
func (v Value) Read() (otel.Value, error) { return v.read(maxDepth) }

func (v Value) read(depth int) (otel.Value, error) {
	f := v.field()
	switch f.tag {
	case stringTag:
		return otel.String(string(f.bytes)), f.err
	case boolTag:
		return otel.Bool(f.number != 0), f.err
	case intTag:
		return otel.Int(int64(f.number)), f.err
	case doubleTag:
		return otel.Float(math.Float64frombits(f.number)), f.err
	case bytesTag:
		return otel.Bytes(f.bytes), f.err
	case 0:
		return otel.Empty(), f.err
	}
	switch {
	case depth == 0:
		return otel.Value{}, errDepth
	case len(f.bytes) > maxValue:
		return otel.Value{}, errValue
	case f.tag == listTag:
		return readList(f.bytes, depth-1)
	default:
		return readMap(f.bytes, depth-1)
	}
}

var listKinds = map[uint64]otel.ListKind{stringTag: otel.Strings, boolTag: otel.Bools, intTag: otel.Ints, doubleTag: otel.Floats}

// readList infers the type that an SDK has for the list, which OTLP does not send.
func readList(message []byte, depth int) (otel.Value, error) {
	var items []otel.Value
	kind := otel.Strings
	for item := range repeated(message, 1) {
		value, err := Value(item).read(depth)
		if err != nil {
			return otel.Value{}, err
		}
		own := cmp.Or(listKinds[Value(item).field().tag], otel.Mixed)
		if len(items) > 0 && own != kind {
			own = otel.Mixed
		}
		items, kind = append(items, value), own
	}
	return otel.List(kind, items, func(v otel.Value) otel.Value { return v }), nil
}

func readMap(message []byte, depth int) (otel.Value, error) {
	var members []otel.Attribute
	for member := range repeated(message, 1) {
		pair, badPair := parsePair(member)
		value, err := pair.Value.read(depth)
		if err = cmp.Or(badPair, err); err != nil {
			return otel.Value{}, err
		}
		members = append(members, otel.Attribute{Key: string(pair.Key), Value: value})
	}
	return otel.Map(members), nil
}
