// Package index holds the series of one family compactly, and finds them by the
// bytes that their sender wrote.
package index

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/state/hashindex"
)

// A Table has a V for each series, in the order of their arrival. The zero Table is
// empty. Find may overlap All, but no other calls may overlap. A *V is valid until
// the next Insert or DeleteFunc.
type Table[V any] struct {
	rows   []row[V]
	byKey  hashindex.Index
	byName *hashindex.Index // nil unless series have lately been inserted
	next   int              // the row that Find tries first

	inserted bool // since the last DeleteFunc
}

// A row stands for its key by a hash. The seed is secret, so that among a million
// series of one family the chance of any two sharing a hash is 1 in 30 million.
type row[V any] struct {
	key   uint64
	text  packed.Text
	value V
}

var seed = maphash.MakeSeed()

func hashName(text packed.Text) uint32 { return uint32(maphash.String(seed, text.Name())) }

// Len returns the number of series.
func (t *Table[V]) Len() int { return len(t.rows) }

// Find returns the series that was last inserted with key, or nil. It is quickest
// when the keys come in the same order as last time.
func (t *Table[V]) Find(key []byte) *V {
	hash := maphash.Bytes(seed, key)
	if t.next >= len(t.rows) {
		t.next = 0
	}
	if len(t.rows) == 0 || t.rows[t.next].key != hash {
		s := t.byKey.Find(uint32(hash), func(s hashindex.Slot) bool { return t.rows[s].key == hash })
		if s == hashindex.None {
			return nil
		}
		t.next = int(s)
	}
	t.next++
	return &t.rows[t.next-1].value
}

// Insert follows a Find that failed. If a series has the same instance name, key is
// another spelling of it, and it takes key and text. Otherwise a series with a zero
// V is added, unless admit returns an error.
func (t *Table[V]) Insert(key []byte, text packed.Text, admit func() error) (*V, error) {
	if t.inserted = true; t.byName == nil {
		t.byName = new(hashindex.Index)
		t.byName.Reserve(len(t.rows))
		for i := range t.rows {
			t.byName.Add(hashName(t.rows[i].text), hashindex.Slot(i))
		}
	}
	name, hash := text.Name(), hashName(text)
	s := t.byName.Find(hash, func(s hashindex.Slot) bool { return t.rows[s].text.Name() == name })
	if s != hashindex.None {
		t.byKey.Remove(uint32(t.rows[s].key), s)
	} else {
		if err := admit(); err != nil {
			return nil, err
		}
		s, t.rows = hashindex.Slot(len(t.rows)), append(t.rows, row[V]{})
		t.byName.Add(hash, s)
	}
	r := &t.rows[s]
	if r.key, t.next = maphash.Bytes(seed, key), int(s)+1; r.text != text {
		r.text = text // An equal one is kept, as an instance domain may share it.
	}
	t.byKey.Add(uint32(r.key), s)
	return &r.value, nil
}

// Found returns the text of the series that Find or Insert has just returned.
func (t *Table[V]) Found() packed.Text { return t.rows[t.next-1].text }

// At returns the i'th series of All.
func (t *Table[V]) At(i int) (packed.Text, *V) { return t.rows[i].text, &t.rows[i].value }

// All yields each series.
func (t *Table[V]) All() iter.Seq2[packed.Text, *V] {
	return func(yield func(packed.Text, *V) bool) {
		for i := range t.rows {
			if !yield(t.At(i)) {
				return
			}
		}
	}
}

// DeleteFunc calls gone once for each series, and removes those for which it
// returns true. It also gives back memory that is no longer needed.
func (t *Table[V]) DeleteFunc(gone func(packed.Text, *V) bool) {
	kept := 0
	for i := range t.rows {
		if gone(t.At(i)) {
			continue
		}
		if kept != i {
			t.rows[kept] = t.rows[i]
		}
		kept++
	}
	if kept < len(t.rows) {
		t.rows, t.byKey, t.inserted = slices.Delete(t.rows, kept, len(t.rows)), hashindex.Index{}, false
		t.byKey.Reserve(kept)
		for i := range t.rows {
			t.byKey.Add(uint32(t.rows[i].key), hashindex.Slot(i))
		}
	}
	if !t.inserted {
		if t.byName = nil; cap(t.rows) > kept+kept/8+8 {
			t.rows = slices.Clone(t.rows)
		}
	}
	t.inserted = false
}
