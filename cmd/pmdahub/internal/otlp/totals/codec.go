package totals

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/pmdago/pmda/internal/histogram"
)

// A Codec saves state or loads it, by the same calls, so that the two cannot differ.
// A change to the calls needs a new version of the file.
type Codec struct {
	w   io.Writer // nil for loading
	buf []byte    // what is yet to be written or read
	err error

	bounds []float64 // the last that were loaded, which the next may share
}

// NewEncoder returns a codec that saves to w.
func NewEncoder(w io.Writer) *Codec { return &Codec{w: w} }

// NewDecoder returns a codec that loads from data.
func NewDecoder(data []byte) *Codec { return &Codec{buf: data} }

// Loading reports whether c sets the values that it is given.
func (c *Codec) Loading() bool { return c.w == nil }

// Flush writes what is pending, and returns the first error of c.
func (c *Codec) Flush() error {
	if !c.Loading() {
		_, err := c.w.Write(c.buf)
		c.buf, c.err = c.buf[:0], errors.Join(c.err, err)
	}
	return c.err
}

func (c *Codec) take(n int) []byte {
	if n > len(c.buf) {
		c.buf, c.err = nil, io.ErrUnexpectedEOF
		return make([]byte, n)
	}
	taken := c.buf[:n]
	c.buf = c.buf[n:]
	return taken
}

// Integer codes whole numbers.
func Integer[T ~int | ~int64 | ~uint64](c *Codec, numbers ...*T) {
	for _, n := range numbers {
		if c.Loading() {
			*n = T(binary.LittleEndian.Uint64(c.take(8)))
		} else {
			c.buf = binary.LittleEndian.AppendUint64(c.buf, uint64(*n))
		}
	}
}

// Len codes the length of a list, and returns it.
func (c *Codec) Len(n int) int {
	const flushAt = 256 << 10
	if !c.Loading() && len(c.buf) > flushAt && c.Flush() != nil {
		return 0
	}
	if Integer(c, &n); c.Loading() && (n < 0 || n > len(c.buf)) {
		c.buf, c.err = nil, io.ErrUnexpectedEOF
		return 0
	}
	return n
}

// String codes text.
func (c *Codec) String(s *string) {
	if n := c.Len(len(*s)); c.Loading() {
		*s = string(c.take(n))
	} else {
		c.buf = append(c.buf, *s...)
	}
}

// Bool codes a truth.
func (c *Codec) Bool(b *bool) {
	switch {
	case c.Loading():
		*b = c.take(1)[0] != 0
	case *b:
		c.buf = append(c.buf, 1)
	default:
		c.buf = append(c.buf, 0)
	}
}

// Value codes a number.
func Value[N Number](c *Codec, n *N) {
	bits := math.Float64bits(float64(*n))
	if isInteger[N]() {
		bits = uint64(int64(*n))
	}
	if Integer(c, &bits); isInteger[N]() {
		*n = N(int64(bits))
	} else {
		*n = N(math.Float64frombits(bits))
	}
}

// List codes the items of a list.
func List[T any](c *Codec, list *[]T, code func(*Codec, *T)) {
	if n := c.Len(len(*list)); c.Loading() && n > 0 {
		*list = make([]T, n)
	}
	for i := range *list {
		code(c, &(*list)[i])
	}
}

// Reading codes the observations of a histogram.
func Reading(c *Codec, r *histogram.Reading) {
	c.codeBounds(&r.Bounds)
	List(c, &r.Counts, Value)
	Value(c, &r.Sum)
}

func (c *Codec) codeBounds(bounds *[]float64) {
	same := len(*bounds) > 0 && len(*bounds) == len(c.bounds) && &c.bounds[0] == &(*bounds)[0]
	if c.Bool(&same); same {
		*bounds = c.bounds
	} else {
		List(c, bounds, Value)
	}
	c.bounds = *bounds
}

func codeCounter[N Number](c *Codec, n *counter[N]) {
	Value(c, &n.total)
	for r := &n.ramp; r != nil; r = r.next {
		Value(c, &r.rate)
		Integer(c, &r.end)
		more := r.next != nil
		if c.Bool(&more); more && c.Loading() {
			r.next = new(ramp)
		}
	}
}

func (r *run[V]) code(c *Codec, value func(*Codec, *V)) {
	Integer(c, &r.id, &r.time)
	value(c, &r.highest)
}

func (l *ledger[V]) code(c *Codec, value func(*Codec, *V)) {
	var key uint64
	var e entry[V]
	code := func() {
		Integer(c, &key)
		Integer(c, &e.keep)
		Integer(c, &e.bytes)
		value(c, &e.value)
	}
	n := c.Len(len(l.entries))
	for key, e = range l.entries {
		code()
	}
	if c.Loading() {
		l.entries = make(map[uint64]entry[V], n)
		for range n {
			e = entry[V]{}
			code()
			l.entries[key], l.bytes = e, l.bytes+e.bytes
		}
	}
}

// Code saves or loads all runs. value is [Value] or [Reading].
func (all *Runs[V]) Code(c *Codec, value func(*Codec, *V)) {
	Integer(c, &all.forgotten)
	all.ledger.code(c, func(c *Codec, r *run[V]) { r.code(c, value) })
}

// Code saves or loads s.
func (s *Sum[N]) Code(c *Codec) {
	codeCounter(c, &s.counter)
	Integer(c, &s.own.keep)
	s.own.code(c, Value)
}

// Code saves or loads l.
func (l *Latest[N]) Code(c *Codec) {
	Integer(c, &l.naming)
	List(c, &l.writers, func(c *Codec, w *writer[N]) {
		Integer(c, &w.start, &w.sender, &w.time)
		Integer(c, &w.expires)
		codeCounter(c, &w.value)
	})
}

// Code saves or loads h.
func (h *Histogram) Code(c *Codec) {
	Value(c, &h.Min)
	Value(c, &h.Max)
	c.codeBounds(&h.bounds)
	List(c, &h.buckets, codeCounter)
	List(c, &h.recent, Value)
	codeCounter(c, &h.sum)
	Integer(c, &h.expires, &h.own.keep)
	h.own.code(c, Reading)
}

// Code saves or loads all senders, and returns the bytes that they take.
func (all *Senders) Code(c *Codec) (bytes int) {
	Integer(c, &all.Horizon)
	all.ledger.code(c, func(c *Codec, at **sender) {
		if c.Loading() {
			*at = new(sender)
		}
		s := *at
		Integer(c, &s.process, &s.start, &s.export.sent, &s.latest, &s.shift)
		Integer(c, &s.gaps[0], &s.gaps[1], &s.gaps[2])
		Integer(c, &s.expires, &s.export.arrived)
	})
	return all.ledger.bytes
}
