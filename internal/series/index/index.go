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
// the next Insert, DeleteFunc or Shrink.
type Table[V any] struct {
	rows          []row[V]
	next          int // the row that Find tries first
	byKey, byName lookup
	shrunk        int // the number of rows at the last Shrink that did anything
}

// A lookup is an index that exists only while it is needed. Series that always come in
// the same order need none.
type lookup struct {
	index *hashindex.Index
	used  bool // since the last DeleteFunc
}

// of returns the index of so many rows, which it makes if need be.
func (l *lookup) of(rows int, hash func(row int) uint32) *hashindex.Index {
	if l.used = true; l.index == nil {
		l.index = new(hashindex.Index)
		l.index.Reserve(rows + rows/8) // It is usually made because rows are being added.
		for i := range rows {
			l.index.Add(hash(i), hashindex.Slot(i))
		}
	}
	return l.index
}

// tidy drops the index if it is outdated, or has not been used.
func (l *lookup) tidy(outdated bool) {
	if outdated || !l.used {
		l.index = nil
	}
	l.used = false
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

func (t *Table[V]) keys() *hashindex.Index {
	return t.byKey.of(len(t.rows), func(i int) uint32 { return uint32(t.rows[i].key) })
}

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
		s := t.keys().Find(uint32(hash), func(s hashindex.Slot) bool { return t.rows[s].key == hash })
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
	byKey, byName := t.keys(), t.byName.of(len(t.rows), func(i int) uint32 { return hashName(t.rows[i].text) })
	name, hash := text.Name(), hashName(text)
	s := byName.Find(hash, func(s hashindex.Slot) bool { return t.rows[s].text.Name() == name })
	if s != hashindex.None {
		byKey.Remove(uint32(t.rows[s].key), s)
	} else {
		if err := admit(); err != nil {
			return nil, err
		}
		s, t.rows = hashindex.Slot(len(t.rows)), append(t.rows, row[V]{})
		byName.Add(hash, s)
	}
	r := &t.rows[s]
	if r.key, t.next = maphash.Bytes(seed, key), int(s)+1; r.text != text {
		r.text = text // An equal one is kept, as an instance domain may share it.
	}
	byKey.Add(uint32(r.key), s)
	return &r.value, nil
}

// Found returns the text of the series that Find or Insert has just returned.
func (t *Table[V]) Found() packed.Text { return t.rows[t.next-1].text }

// TextOf returns the text of the series that Find would return, or "".
func (t *Table[V]) TextOf(key []byte) packed.Text {
	if t.Find(key) == nil {
		return ""
	}
	return t.Found()
}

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
	spare := kept / 32
	if t.byName.used { // More series are likely to come.
		spare = kept
	}
	t.byKey.tidy(kept < len(t.rows))
	t.byName.tidy(kept < len(t.rows))
	if t.rows = slices.Delete(t.rows, kept, len(t.rows)); cap(t.rows) > kept+spare {
		t.rows = append(make([]row[V], 0, kept), t.rows...)
	}
}

// Shrink gives back the memory that only inserting needs, if the table has grown by an eighth.
func (t *Table[V]) Shrink() {
	if n := len(t.rows); n > t.shrunk+t.shrunk/8 {
		t.rows, t.byKey, t.byName, t.shrunk = slices.Clone(t.rows), lookup{}, lookup{}, n
	}
}
