package pdu

import (
	"fmt"
	"io"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// Error reports a failure, a store's success (code 0), or the end of a client.
type Error struct {
	Code pcp.Error

	// Server is the extra word of pmcd's greeting to a client, and otherwise 0.
	Server uint32
}

// Type implements Message.
func (*Error) Type() Type { return TypeError }

func (m *Error) encode(e *encoder) {
	e.int32(int32(m.Code))
	if m.Server != 0 {
		e.uint32(m.Server)
	}
}

func (m *Error) decode(d *decoder) {
	m.Code = pcp.Error(d.int32())
	if len(d.rest) > 0 {
		m.Server = d.uint32()
	}
}

// Version is the protocol version that pmcd and agents speak.
const Version = 2

// Flags of Creds and of the low half of Error.Server.
const (
	FlagAuth          = 0x4
	FlagCredsRequired = 0x8
	FlagContainer     = 0x40
)

// Creds is each side's half of the handshake.
type Creds struct {
	Version uint8 // 0 if the peer stated none
	Flags   uint16
}

const credKindVersion = 1

// Type implements Message.
func (*Creds) Type() Type { return TypeCreds }

func (m *Creds) encode(e *encoder) {
	e.int(1)
	e.uint32(credKindVersion<<24 | uint32(m.Version)<<16 | uint32(m.Flags))
}

func (m *Creds) decode(d *decoder) {
	for range d.count(wordSize) {
		if cred := d.uint32(); cred>>24 == credKindVersion {
			m.Version, m.Flags = uint8(cred>>16), uint16(cred)
		}
	}
}

// The attributes that say who a client is.
const (
	AttrUser      = 5
	AttrUserID    = 11
	AttrGroupID   = 12
	AttrProcessID = 14
	AttrContainer = 15
)

// Attr carries one attribute of a client.
type Attr struct {
	Key   int32
	Value string

	// Terminated adds a NUL, as pmcd does towards agents and clients do not.
	Terminated bool
}

// Type implements Message.
func (*Attr) Type() Type { return TypeAttr }

func (m *Attr) encode(e *encoder) {
	e.int32(m.Key)
	e.buf = append(e.buf, m.Value...)
	if m.Terminated {
		e.buf = append(e.buf, 0)
	}
}

func (m *Attr) decode(d *decoder) {
	const maxValue = 4096
	m.Key = d.int32()
	if len(d.rest) > maxValue {
		d.fail("the value is over 4096 bytes")
	}
	m.Value, m.Terminated = strings.CutSuffix(string(d.take(len(d.rest))), "\x00")
}

// ReadCreds reads a peer's half of the handshake, and not a byte more. It gives
// up on anything else as soon as it has seen a header's worth.
func ReadCreds(r io.Reader) (PDU, error) {
	const maxCreds = 256
	p := make(PDU, HeaderSize, maxCreds)
	if n, err := io.ReadFull(r, p); err != nil {
		return nil, fmt.Errorf("after the bytes %q: %w", p[:n], err)
	}
	size := be.Uint32(p)
	if p.Type() != TypeCreds || size < HeaderSize || size > maxCreds {
		return nil, fmt.Errorf("%w: the bytes %q do not begin credentials", ErrMalformed, []byte(p))
	}
	p = p[:size]
	if _, err := io.ReadFull(r, p[HeaderSize:]); err != nil {
		return nil, err
	}
	var creds Creds
	d := newDecoder(p)
	creds.decode(&d)
	if err := d.finish(); err != nil {
		return nil, err
	}
	if creds.Version != Version {
		return nil, fmt.Errorf("it speaks protocol version %d, not %d", creds.Version, Version)
	}
	return p, nil
}
