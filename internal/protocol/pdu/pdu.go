// Package pdu is the codec for PCP's wire protocol. It appends to and parses
// byte slices, trusts no count that it reads, and holds no global state.
package pdu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// ErrMalformed is wrapped by every error about bytes that break the protocol.
var ErrMalformed = errors.New("malformed PDU")

// ErrUnknownType is wrapped by Decode's error for a type that it does not know.
var ErrUnknownType = errors.New("unknown PDU type")

// HeaderSize is the length of the shortest PDU.
const HeaderSize = 12

var be = binary.BigEndian

// A Type says which message a PDU holds.
type Type uint32

// The types, with their numbers on the wire.
const (
	TypeError           Type = 0x7000
	TypeResult          Type = 0x7001
	TypeProfile         Type = 0x7002
	TypeFetch           Type = 0x7003
	TypeDescRequest     Type = 0x7004
	TypeDesc            Type = 0x7005
	TypeInstanceRequest Type = 0x7006
	TypeInstances       Type = 0x7007
	TypeTextRequest     Type = 0x7008
	TypeText            Type = 0x7009
	TypeCreds           Type = 0x700c
	TypeIDs             Type = 0x700d
	TypeNames           Type = 0x700e
	TypeChildren        Type = 0x700f
	TypeTraverse        Type = 0x7010
	TypeAttr            Type = 0x7011
	TypeLabelRequest    Type = 0x7012
	TypeLabels          Type = 0x7013
	TypeDescsRequest    Type = 0x7016
	TypeDescs           Type = 0x7017
)

var types = map[Type]struct {
	name  string
	blank func() Message
}{
	TypeError:           {"ERROR", func() Message { return new(Error) }},
	TypeResult:          {"RESULT", func() Message { return new(Result) }},
	TypeProfile:         {"PROFILE", func() Message { return new(Profile) }},
	TypeFetch:           {"FETCH", func() Message { return new(Fetch) }},
	TypeDescRequest:     {"DESC_REQ", func() Message { return new(DescRequest) }},
	TypeDesc:            {"DESC", func() Message { return new(Desc) }},
	TypeInstanceRequest: {"INSTANCE_REQ", func() Message { return new(InstanceRequest) }},
	TypeInstances:       {"INSTANCE", func() Message { return new(Instances) }},
	TypeTextRequest:     {"TEXT_REQ", func() Message { return new(TextRequest) }},
	TypeText:            {"TEXT", func() Message { return new(Text) }},
	TypeCreds:           {"CREDS", func() Message { return new(Creds) }},
	TypeIDs:             {"PMNS_IDS", func() Message { return new(IDs) }},
	TypeNames:           {"PMNS_NAMES", func() Message { return new(Names) }},
	TypeChildren:        {"PMNS_CHILD", func() Message { return new(Children) }},
	TypeTraverse:        {"PMNS_TRAVERSE", func() Message { return new(Traverse) }},
	TypeAttr:            {"ATTR", func() Message { return new(Attr) }},
	TypeLabelRequest:    {"LABEL_REQ", func() Message { return new(LabelRequest) }},
	TypeLabels:          {"LABEL", func() Message { return new(Labels) }},
	TypeDescsRequest:    {"DESC_IDS", func() Message { return new(DescsRequest) }},
	TypeDescs:           {"DESCS", func() Message { return new(Descs) }},

	TypeHello:       {"HELLO", func() Message { return new(Hello) }},
	TypeWelcome:     {"WELCOME", func() Message { return new(Welcome) }},
	TypeNotice:      {"NOTICE", func() Message { return new(Notice) }},
	TypeDescribe:    {"DESCRIBE", func() Message { return new(DescribeRequest) }},
	TypeDescription: {"DESCRIPTION", func() Message { return new(Description) }},
	TypeRowsRequest: {"ROWS_REQ", func() Message { return new(RowsRequest) }},
	TypeRows:        {"ROWS", func() Message { return new(Rows) }},
}

// String returns PCP's name for the type.
func (t Type) String() string {
	if known, ok := types[t]; ok {
		return known.name
	}
	return fmt.Sprintf("%#x", uint32(t))
}

// A PDU is one whole frame, of at least HeaderSize bytes.
type PDU []byte

// Type returns the type in the header.
func (p PDU) Type() Type { return Type(be.Uint32(p[4:])) }

// From returns the sender field: from pmcd, the number of the client.
func (p PDU) From() int32 { return int32(be.Uint32(p[8:])) }

// A Message is the body of a PDU.
type Message interface {
	Type() Type
	encode(e *encoder)
	decode(d *decoder)
}

// Append appends m to dst as one PDU.
func Append(dst []byte, from int32, m Message) []byte {
	e := encoder{buf: dst, start: len(dst)}
	e.header(m.Type(), from)
	m.encode(&e)
	be.PutUint32(e.buf[e.start:], uint32(e.offset()))
	return e.buf
}

// Decode parses p. The message shares no memory with p, and takes memory in
// proportion to p's length whatever its counts say.
func Decode(p PDU) (Message, error) {
	if len(p) < HeaderSize {
		return nil, fmt.Errorf("%w: %d bytes are less than a header", ErrMalformed, len(p))
	}
	known, ok := types[p.Type()]
	if !ok {
		return nil, fmt.Errorf("%w %v", ErrUnknownType, p.Type())
	}
	m := known.blank()
	d := newDecoder(p)
	m.decode(&d)
	if err := d.finish(); err != nil {
		return nil, err
	}
	return m, nil
}

// Describe renders p on one line of bounded length, for traces.
func Describe(p PDU) string {
	m, err := Decode(p)
	if err != nil {
		return err.Error()
	}
	return lineBreaks.Replace(fmt.Sprintf("%v from=%d %.2000s", p.Type(), p.From(), fmt.Sprintf("%+v", m)[1:]))
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\r", `\r`)
