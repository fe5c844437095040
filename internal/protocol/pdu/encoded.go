package pdu

// Encoded is a message in wire form, from sender 0. Its memory never changes, so
// it can be sent many times, and lent to the kernel instead of copied.
type Encoded struct {
	parts [][]byte // the first has the header
}

// Encode returns m in wire form.
func Encode(m Message) *Encoded { return &Encoded{[][]byte{Append(nil, 0, m)}} }

// Parts returns the PDU for a vectored write. The parts must not be modified.
func (m *Encoded) Parts() [][]byte { return m.parts }

// Len returns the length of the PDU.
func (m *Encoded) Len() int { return int(be.Uint32(m.parts[0])) }

// Type implements Message.
func (m *Encoded) Type() Type { return PDU(m.parts[0]).Type() }

func (m *Encoded) encode(e *encoder) {
	e.buf = append(e.buf, m.parts[0][HeaderSize:]...)
	for _, part := range m.parts[1:] {
		e.buf = append(e.buf, part...)
	}
}

func (m *Encoded) decode(d *decoder) { d.fail("it is only for sending") }
