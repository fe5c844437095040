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
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const maxNesting = 40 // of messages

var errNesting = fmt.Errorf("messages are nested over %d deep", maxNesting)

// A schema has the fields of a message. A search of these takes under half the time of the descriptors' own methods.
type schema struct{ fields []schemaField }

type schemaField struct {
	name    string
	number  protowire.Number
	kind    protoreflect.Kind
	list    bool
	message *schema
	enum    protoreflect.EnumDescriptor
}

// requestSchema uses MetricsData, which has the request's fields, and whose package does not link gRPC.
var requestSchema = sync.OnceValue(func() *schema {
	return schemaOf(new(metricspb.MetricsData).ProtoReflect().Descriptor(), map[protoreflect.FullName]*schema{})
})

func schemaOf(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*schema) *schema {
	if s := known[message.FullName()]; s != nil {
		return s
	}
	s := new(schema)
	known[message.FullName()] = s
	for i := range message.Fields().Len() {
		d := message.Fields().Get(i)
		f := schemaField{name: d.JSONName(), number: d.Number(), kind: d.Kind(), list: d.IsList(), enum: d.Enum()}
		if f.name == "exemplars" {
			continue
		}
		if d.Message() != nil {
			f.message = schemaOf(d.Message(), known)
		}
		s.fields = append(s.fields, f)
		if f.name != d.TextName() {
			f.name = d.TextName()
			s.fields = append(s.fields, f)
		}
	}
	return s
}

func (s *schema) find(name []byte) *schemaField {
	for i := range s.fields {
		if s.fields[i].name == string(name) {
			return &s.fields[i]
		}
	}
	return nil
}

// A transcoder turns JSON into protobuf.
type transcoder struct {
	in        *jsontext.Decoder
	out, room []byte
	unknown   string
}

// AppendFromJSON appends the protobuf for a request in JSON, less its exemplars. It also
// returns the name of the first member that OTLP does not have.
func AppendFromJSON(dst, text []byte) (_ []byte, unknown string, err error) {
	input := bytes.NewBuffer(bytes.TrimPrefix(text, []byte("\uFEFF")))
	t := transcoder{in: jsontext.NewDecoder(input, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)), out: dst}
	if err := t.message(requestSchema(), maxNesting); err != nil {
		return t.out, "", fmt.Errorf("at %.200q: %w", t.in.StackPointer(), err)
	}
	if _, err := t.in.ReadToken(); !errors.Is(err, io.EOF) {
		return t.out, "", errors.New("there is more after the first object")
	}
	return t.out, t.unknown, nil
}

func (t *transcoder) expect(kind jsontext.Kind) error {
	token, err := t.in.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("%v is expected", kind)
	}
	return err
}

func (t *transcoder) message(s *schema, depth int) error {
	if depth == 0 {
		return errNesting
	}
	err := t.expect('{')
	for err == nil && t.in.PeekKind() != '}' {
		err = t.member(s, depth)
	}
	if err != nil {
		return err
	}
	return t.expect('}')
}

func (t *transcoder) member(s *schema, depth int) error {
	name, _, err := t.scalar()
	if err != nil {
		return err
	}
	f := s.find(name)
	if f == nil && t.unknown == "" && string(name) != "exemplars" {
		t.unknown = string(name)
	}
	switch {
	case f == nil || t.in.PeekKind() == 'n':
		return t.in.SkipValue()
	case !f.list:
		return t.value(f, depth)
	}
	for err = t.expect('['); err == nil && t.in.PeekKind() != ']'; {
		err = t.value(f, depth)
	}
	if err != nil {
		return err
	}
	return t.expect(']')
}

// scalar returns the next value, without any quotes. It is valid until the next is read.
func (t *transcoder) scalar() (text []byte, isString bool, err error) {
	text, err = t.in.ReadValue()
	switch {
	case err != nil || text[0] != '"':
		return text, false, err
	case bytes.IndexByte(text, '\\') < 0:
		return text[1 : len(text)-1], true, nil
	}
	t.room, _ = jsontext.AppendUnquote(t.room[:0], text) // It replaces what is not a character, and says so.
	return t.room, true, nil
}

func (t *transcoder) value(f *schemaField, depth int) error {
	if f.message != nil {
		t.out = append(protowire.AppendTag(t.out, f.number, protowire.BytesType), 0)
		start := len(t.out)
		err := t.message(f.message, depth-1)
		if size := len(t.out) - start; size < 0x80 {
			t.out[start-1] = byte(size)
		} else {
			t.out = slices.Replace(t.out, start-1, start, protowire.AppendVarint(t.room[:0], uint64(size))...)
		}
		return err
	}
	text, isString, err := t.scalar()
	switch {
	case err != nil:
		return err
	case f.kind != protoreflect.StringKind && f.kind != protoreflect.BytesKind:
		return t.number(f, text)
	case !isString:
		return errors.New("a string is expected")
	case f.kind == protoreflect.BytesKind:
		text, err = base64.RawStdEncoding.DecodeString(toRawStdBase64.Replace(string(text)))
	}
	t.out = protowire.AppendBytes(protowire.AppendTag(t.out, f.number, protowire.BytesType), text)
	return err
}

var toRawStdBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

// number takes any scalar but text. JSON may have it in quotes.
func (t *transcoder) number(f *schemaField, text []byte) error {
	bits, err := numberBits(f, text)
	switch f.kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		t.out = protowire.AppendFixed64(protowire.AppendTag(t.out, f.number, protowire.Fixed64Type), bits)
	case protoreflect.Sint32Kind:
		bits = protowire.EncodeZigZag(int64(bits))
		fallthrough
	default:
		t.out = protowire.AppendVarint(protowire.AppendTag(t.out, f.number, protowire.VarintType), bits)
	}
	if err != nil {
		return fmt.Errorf("the value is no %v", f.kind) // The text may be a secret.
	}
	return nil
}

func numberBits(f *schemaField, text []byte) (uint64, error) {
	switch f.kind {
	case protoreflect.DoubleKind:
		n, err := strconv.ParseFloat(string(text), 64)
		return math.Float64bits(n), err
	case protoreflect.BoolKind:
		b, err := strconv.ParseBool(string(text))
		return protowire.EncodeBool(b), err
	case protoreflect.Fixed64Kind, protoreflect.Uint64Kind, protoreflect.Uint32Kind:
		n, err := strconv.ParseUint(string(text), 10, 64)
		if err != nil {
			return wholeNumber(text, 0, 1<<64)
		}
		return n, nil
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil {
		return uint64(n), nil
	}
	bits, err := wholeNumber(text, -1<<63, 1<<63)
	if f.enum != nil && err != nil {
		if value := f.enum.Values().ByName(protoreflect.Name(text)); value != nil {
			return uint64(value.Number()), nil
		}
		return 0, nil // As in protobuf, an unknown value costs only its own metric.
	}
	return bits, err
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
