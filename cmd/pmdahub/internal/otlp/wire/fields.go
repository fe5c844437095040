// Package wire reads OTLP's requests for metrics. It walks protobuf in place, so a
// request becomes no tree of objects. JSON is first turned into protobuf.
//
// All results refer to the request's memory. Text need not be valid UTF-8.
package wire

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

var errMalformed = errors.New("a message is not valid protobuf")

// A tag is a field's number, shifted over one of these types. A field with another
// type than expected has another tag, and so is skipped as unknown.
const (
	varint    = uint64(protowire.VarintType)
	fixed64   = uint64(protowire.Fixed64Type)
	delimited = uint64(protowire.BytesType)
)

// A reader steps through the fields of one message.
type reader struct {
	rest []byte
	err  error

	// The current field has a number or bytes, as its type says.
	tag, number uint64
	bytes       []byte
}

// next moves to the next field, and reports whether there is one.
func (r *reader) next() bool {
	b := r.rest
	if len(b) == 0 {
		return false
	}
	size := 1
	if r.tag = uint64(b[0]); r.tag >= 0x80 {
		r.tag, size = protowire.ConsumeVarint(b)
	}
	if size > 0 {
		switch b = b[size:]; r.tag & 7 {
		case delimited:
			r.bytes, size = protowire.ConsumeBytes(b)
		case fixed64:
			r.number, size = protowire.ConsumeFixed64(b)
		case varint:
			r.number, size = protowire.ConsumeVarint(b)
		default:
			number, typ := protowire.DecodeTag(r.tag)
			size = protowire.ConsumeFieldValue(number, typ, b)
		}
	}
	if size < 0 || r.tag>>3 == 0 {
		r.rest, r.err = nil, errMalformed
		return false
	}
	r.rest = b[size:]
	return true
}

// merged returns a message that has come in two parts, as protobuf allows.
func (r *reader) merged(earlier []byte) []byte {
	if len(earlier) == 0 {
		return r.bytes[:len(r.bytes):len(r.bytes)]
	}
	return append(earlier, r.bytes...)
}

// repeated yields the messages of one field, as far as the whole is well-formed.
func repeated(message []byte, field uint64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := (reader{rest: message}); r.next(); {
			if r.tag == field<<3|delimited && !yield(r.bytes) {
				return
			}
		}
	}
}
