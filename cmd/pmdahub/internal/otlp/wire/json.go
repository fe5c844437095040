package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"
)

const maxNesting = 40 // of messages

var (
	errNesting = fmt.Errorf("messages are nested over %d deep", maxNesting)

	request        = requestSchema()
	temporalities  = map[string]uint64{"AGGREGATION_TEMPORALITY_DELTA": Delta, "AGGREGATION_TEMPORALITY_CUMULATIVE": Cumulative}
	toRawStdBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")
)

// A transcoder turns JSON into protobuf.
type transcoder struct {
	in      *jx.Decoder
	out     []byte
	unknown string
}

// AppendFromJSON appends the protobuf for a request in JSON, less what the hub has no use
// for. It also returns the name of the first member that OTLP does not have.
func AppendFromJSON(dst, text []byte) (_ []byte, unknown string, err error) {
	t := transcoder{in: jx.DecodeBytes(bytes.TrimPrefix(text, []byte("\uFEFF"))), out: dst}
	if err := t.message(*request, maxNesting); err != nil {
		return t.out, "", err
	}
	if err := t.in.Skip(); !errors.Is(err, io.EOF) {
		return t.out, "", errors.New("there is more after the first object")
	}
	return t.out, t.unknown, nil
}

func (t *transcoder) message(s schema, depth int) error {
	if depth == 0 {
		return errNesting
	}
	members, err := t.in.ObjIter()
	for err == nil && members.Next() {
		if err = t.member(members.Key(), s, depth); err != nil && !errors.Is(err, errNesting) {
			err = fmt.Errorf("%.40s: %w", members.Key(), err)
		}
	}
	return cmp.Or(err, members.Err())
}

func (t *transcoder) member(name []byte, s schema, depth int) error {
	f := s.find(name)
	if f == nil && t.unknown == "" && !slices.ContainsFunc(ignored, func(known string) bool { return isSpelling(name, known) }) {
		t.unknown = string(name)
	}
	switch {
	case f == nil || t.in.Next() == jx.Null:
		return t.in.Skip()
	case !f.list:
		return t.value(f, depth)
	}
	items, err := t.in.ArrIter()
	for err == nil && items.Next() {
		err = t.value(f, depth)
	}
	return cmp.Or(err, items.Err())
}

func (t *transcoder) value(f *field, depth int) (err error) {
	if f.kind == objectKind {
		t.out = append(protowire.AppendTag(t.out, f.number, protowire.BytesType), 0)
		start := len(t.out)
		err := t.message(*f.message, depth-1)
		if size := len(t.out) - start; size < 0x80 {
			t.out[start-1] = byte(size)
		} else {
			t.out = slices.Replace(t.out, start-1, start, protowire.AppendVarint(make([]byte, 0, 8), uint64(size))...)
		}
		return err
	}
	var text []byte
	if t.in.Next() == jx.String || f.kind == stringKind || f.kind == bytesKind {
		text, err = t.in.StrBytes()
	} else {
		text, err = t.in.Raw()
	}
	if err != nil || t.scalar(f, text) != nil {
		return fmt.Errorf("%s is expected", f.kind) // The text may be a secret.
	}
	return nil
}

// scalar takes a value without its quotes, in which JSON may have a number too.
func (t *transcoder) scalar(f *field, text []byte) (err error) {
	var bits uint64
	switch f.kind {
	case bytesKind:
		text, err = base64.RawStdEncoding.DecodeString(toRawStdBase64.Replace(string(text)))
		fallthrough
	case stringKind:
		t.out = protowire.AppendBytes(protowire.AppendTag(t.out, f.number, protowire.BytesType), text)
	case doubleKind, fixed64Kind, sfixed64Kind:
		bits, err = numberBits(f.kind, text)
		t.out = protowire.AppendFixed64(protowire.AppendTag(t.out, f.number, protowire.Fixed64Type), bits)
	default:
		if bits, err = numberBits(f.kind, text); f.kind == sint32Kind {
			bits = protowire.EncodeZigZag(int64(bits))
		}
		t.out = protowire.AppendVarint(protowire.AppendTag(t.out, f.number, protowire.VarintType), bits)
	}
	return err
}

func numberBits(k kind, text []byte) (uint64, error) {
	switch k {
	case doubleKind:
		n, err := strconv.ParseFloat(string(text), 64)
		return math.Float64bits(n), err
	case boolKind:
		b, err := strconv.ParseBool(string(text))
		return protowire.EncodeBool(b), err
	case fixed64Kind, uint64Kind:
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return n, nil
		}
		return wholeNumber(text, 0, 1<<64)
	default:
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return uint64(n), nil
		}
		bits, err := wholeNumber(text, -1<<63, 1<<63)
		if k == temporalityKind && err != nil {
			return temporalities[string(text)], nil // As in protobuf, an unknown value costs only its own metric.
		}
		return bits, err
	}
}

// wholeNumber reads an integer in the form of a double, such as 1.7e18, as JavaScript and jq write it.
func wholeNumber(text []byte, least, limit float64) (uint64, error) {
	n, err := strconv.ParseFloat(string(text), 64)
	switch {
	case err != nil || n != math.Trunc(n) || n < least || n >= limit:
		return 0, cmp.Or(err, strconv.ErrRange)
	case n < 0:
		return uint64(int64(n)), nil
	}
	return uint64(n), nil
}
