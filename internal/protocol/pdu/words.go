package pdu

import "fmt"

const (
	wordSize = 4
	padding  = "~~~"
)

func padded(n int) int { return (n + wordSize - 1) &^ (wordSize - 1) }

// appendPadded appends s and pads it to a whole number of words.
func appendPadded(dst []byte, s string) []byte {
	return append(append(dst, s...), padding[:padded(len(s))-len(s)]...)
}

// An encoder appends the fields of the PDU that begins at buf[start].
type encoder struct {
	buf   []byte
	start int
}

func (e *encoder) header(t Type, from int32) {
	e.uint32(0) // the length, once it is known
	e.uint32(uint32(t))
	e.int32(from)
}

func (e *encoder) offset() int     { return len(e.buf) - e.start }
func (e *encoder) uint32(v uint32) { e.buf = be.AppendUint32(e.buf, v) }
func (e *encoder) int32(v int32)   { e.uint32(uint32(v)) }
func (e *encoder) int(v int)       { e.uint32(uint32(v)) }
func (e *encoder) int64(v int64)   { e.buf = be.AppendUint64(e.buf, uint64(v)) }

func (e *encoder) bool(v bool) {
	if v {
		e.int(1)
	} else {
		e.int(0)
	}
}

func (e *encoder) unused(words int) {
	for range words {
		e.int(0)
	}
}

func (e *encoder) string(s string) {
	e.int(len(s))
	e.buf = appendPadded(e.buf, s)
}

// A decoder reads fields in order. After its first error it yields zeros, so
// that callers check once, at the end.
type decoder struct {
	pdu  PDU
	rest []byte
	err  error
}

func newDecoder(p PDU) decoder { return decoder{pdu: p, rest: p[HeaderSize:]} }

func (d *decoder) fail(reason string) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s", ErrMalformed, reason)
	}
	d.rest = nil
}

func (d *decoder) finish() error {
	if len(d.rest) > 0 {
		d.fail(fmt.Sprintf("%d bytes follow the last field", len(d.rest)))
	}
	if d.err != nil && d.pdu != nil {
		return fmt.Errorf("%v: %w", d.pdu.Type(), d.err)
	}
	return d.err
}

func (d *decoder) offset() int { return len(d.pdu) - len(d.rest) }

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.fail("a field runs past the end")
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) uint32() uint32 {
	if field := d.take(wordSize); field != nil {
		return be.Uint32(field)
	}
	return 0
}

func (d *decoder) int32() int32     { return int32(d.uint32()) }
func (d *decoder) int() int         { return int(d.int32()) }
func (d *decoder) int64() int64     { return int64(d.uint32())<<32 | int64(d.uint32()) }
func (d *decoder) bool() bool       { return d.uint32() != 0 }
func (d *decoder) unused(words int) { d.take(words * wordSize) }

// count reads the length of a list whose entries take at least entrySize bytes.
func (d *decoder) count(entrySize int) int { return d.bound(d.int(), entrySize) }

// bound returns n if the remaining bytes can hold that many entries.
func (d *decoder) bound(n, entrySize int) int {
	if n < 0 || n > len(d.rest)/entrySize {
		d.fail(fmt.Sprintf("a count of %d does not fit in the %d bytes left", n, len(d.rest)))
		return 0
	}
	return n
}

func (d *decoder) string() string {
	n := d.count(1)
	s := string(d.take(n))
	d.take(padded(n) - n)
	return s
}
