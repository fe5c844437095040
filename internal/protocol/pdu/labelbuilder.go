package pdu

import "github.com/pmdago/pmda/pcp"

// A LabelBuilder encodes a [Labels] set by set, and keeps nothing of what it is given.
type LabelBuilder struct {
	invalid func(instance int32, err error) pcp.Error
	writer  labelWriter
	count   int
	index   chunks // the PDU up to its first text; until Finish, offsets count from there
	text    chunks
}

// firstLabelSet is the offset of the first set in a PDU. Their count comes just before.
const firstLabelSet = HeaderSize + 4*wordSize

// NewLabelBuilder starts the reply to m. For a set that PCP cannot carry, invalid
// returns the code to send in its place.
func NewLabelBuilder(m *LabelRequest, invalid func(instance int32, err error) pcp.Error) *LabelBuilder {
	b := &LabelBuilder{invalid: invalid, writer: labelWriter{level: m.Level}}
	b.index.last = Append(make([]byte, 0, 2*firstLabelSet), 0, &Labels{Ident: m.Ident, Level: m.Level})
	return b
}

// Add adds the set of one instance.
func (b *LabelBuilder) Add(instance int32, labels pcp.Labels) {
	var code pcp.Error
	if err := labels.Validate(); err != nil {
		code, labels = b.invalid(instance, err), nil
	}
	textAt := b.text.len()
	b.text.last = b.writer.appendJSON(b.text.withRoom(), labels)
	e := encoder{buf: b.index.withRoom()}
	e.labelIndex(LabelSet{Instance: instance, Code: code, Index: b.writer.index}, textAt, b.text.len()-textAt)
	b.index.last = e.buf
	b.count++
}

// Len returns the number of sets.
func (b *LabelBuilder) Len() int { return b.count }

// Instances yields the instance of each set.
func (b *LabelBuilder) Instances(yield func(int32) bool) {
	for set := range b.sets {
		if !yield(int32(be.Uint32(set))) {
			return
		}
	}
}

// sets yields the four words that begin each set: its instance, its count of labels
// or its code, and the offset and length of its text.
func (b *LabelBuilder) sets(yield func([]byte) bool) {
	for i, rest := range b.index.all() {
		if i == 0 {
			rest = rest[firstLabelSet:]
		}
		for len(rest) > 0 {
			if !yield(rest[:labelSetSize]) {
				return
			}
			spans := max(0, int(int32(be.Uint32(rest[wordSize:]))))
			rest = rest[labelSetSize+labelSpanSize*spans:]
		}
	}
}

// Finish returns the reply. The builder must not be used afterwards.
func (b *LabelBuilder) Finish() *Encoded {
	for set := range b.sets {
		textAt := set[2*wordSize:]
		be.PutUint32(textAt, be.Uint32(textAt)+uint32(b.index.len()))
	}
	parts := append(b.index.all(), b.text.all()...)
	be.PutUint32(parts[0], uint32(b.index.len()+b.text.len()))
	be.PutUint32(parts[0][firstLabelSet-wordSize:], uint32(b.count))
	return &Encoded{parts}
}

// chunks is a buffer that grows without moving what it holds.
type chunks struct {
	full    [][]byte
	fullLen int
	last    []byte
}

// A chunk is full when it may not have room for one more set of the usual size.
const chunkSize, chunkFull = 64 << 10, 63 << 10

func (c *chunks) len() int      { return c.fullLen + len(c.last) }
func (c *chunks) all() [][]byte { return append(c.full, c.last) }

// withRoom returns the chunk to append to, which the caller must then store in last.
func (c *chunks) withRoom() []byte {
	if len(c.last) >= chunkFull {
		c.full, c.fullLen, c.last = c.all(), c.len(), make([]byte, 0, chunkSize)
	}
	return c.last
}
