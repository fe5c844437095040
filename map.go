package pmda

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"iter"
	"math/bits"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Map is a [KeyedMap] whose keys are the names of its instances.
type Map[R any] = KeyedMap[string, R]

// A KeyedMap holds long-lived rows by key, for a program to update as it works and
// an agent to serve. Make R a [sync/atomic] type or a [Histogram], or a struct of them.
//
// K is a string, an integer, or a struct of strings, integers and bools. Each field
// of a struct is a label, named as by struct tags, and [pcp.InstanceName] joins them
// into the instance's name. Another K is an error at registration.
//
// The zero KeyedMap is ready to use and must not be copied afterwards. It is safe
// for concurrent use, and a fetch never blocks it.
type KeyedMap[K comparable, R any] struct {
	// Init, if set, prepares each new row before anyone else sees it, as by setting
	// a [Histogram]'s bounds. It must not use the map. Set it before the first Get.
	Init func(*R)

	// MaxRows is the most keys that have a row of their own: by default 10,000, and
	// if negative, any number. Further keys share one row, so that totals stay right.
	// It is called "__overflow__", and has the label overflow. Set MaxRows before
	// the first Get.
	MaxRows int

	index atomic.Pointer[mapIndex[K, R]]
	full  atomic.Pointer[mapRow[K, R]] // overflow, once that is in use and while there is no room

	mu       sync.Mutex      // guards the fields below, and changes to those above
	rows     []*mapRow[K, R] // oldest first; only appended to or replaced, so a copy of the slice is a snapshot
	live     int             // rows of keys that have not been deleted
	overflow *mapRow[K, R]   // nil until it is needed
	key      fields.Labels   // nil until it is needed
}

const (
	defaultMaxRows = 10_000
	overflowName   = "__overflow__"
)

// A mapRow keeps what is written apart from what a lookup reads, or else each write
// would make the other processors' lookups wait for memory.
type mapRow[K comparable, R any] struct {
	key     K
	deleted atomic.Bool
	name    string
	labels  pcp.Labels
	_       [24]byte
	row     R
	_       [56]byte
}

// A mapIndex is a hash table with linear probing, which is read without a lock. No
// cell is ever emptied. It is replaced before it is half full.
type mapIndex[K comparable, R any] struct {
	seed  maphash.Seed
	cells []atomic.Pointer[mapRow[K, R]] // a power of two
}

// Get returns the row of a key, adding one if there is none. A new row is zero, but
// for what Init does to it. For a known key Get takes no lock and allocates nothing.
// The pointer stays good until the row is deleted, so a hot path may keep it.
func (m *KeyedMap[K, R]) Get(key K) *R {
	overflow := m.full.Load() // If this came second, a key that got the last row meanwhile would be missed.
	if r := m.find(key); r != nil {
		return &r.row
	}
	if overflow != nil {
		return &overflow.row
	}
	return &m.add(key).row
}

func (m *KeyedMap[K, R]) find(key K) *mapRow[K, R] {
	index := m.index.Load()
	if index == nil {
		return nil
	}
	for i := maphash.Comparable(index.seed, key); ; i++ {
		if r := index.cells[i&uint64(len(index.cells)-1)].Load(); r == nil || r.key == key && !r.deleted.Load() {
			return r
		}
	}
}

// add reuses the cell of a deleted row, or a key that comes and goes would fill a long run of them.
func (x *mapIndex[K, R]) add(r *mapRow[K, R]) {
	for i := maphash.Comparable(x.seed, r.key); ; i++ {
		cell := &x.cells[i&uint64(len(x.cells)-1)]
		if old := cell.Load(); old == nil || old.deleted.Load() {
			cell.Store(r)
			return
		}
	}
}

func (m *KeyedMap[K, R]) add(key K) *mapRow[K, R] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.find(key); r != nil {
		return r
	}
	if m.MaxRows >= 0 && m.live >= cmp.Or(m.MaxRows, defaultMaxRows) {
		m.full.Store(m.overflowRow())
		return m.overflow
	}
	r := &mapRow[K, R]{key: key}
	if m.describe(r); r.name == overflowName {
		return m.overflowRow()
	}
	if index := m.index.Load(); index == nil || 2*len(m.rows) >= len(index.cells) {
		m.rebuild()
	}
	m.append(r)
	m.index.Load().add(r)
	m.live++
	return r
}

// describe gives a new row its name and labels. Registration reports a bad type of key.
func (m *KeyedMap[K, R]) describe(r *mapRow[K, R]) {
	if m.key == nil {
		m.key, _ = keyOf[K]()
	}
	key := unsafe.Pointer(&r.key)
	m.key.CloneStrings(key)
	if reflect.TypeFor[K]().Kind() == reflect.Struct {
		r.name, r.labels = m.key.Name(key), m.key.Append(make(pcp.Labels, 0, len(m.key)), key)
	} else if m.key != nil {
		r.name = m.key.AppendParts(nil, key)[0]
	}
}

func keyOf[K comparable]() (fields.Labels, error) { return fields.Key(reflect.TypeFor[K](), "key") }

func (m *KeyedMap[K, R]) append(r *mapRow[K, R]) {
	if m.Init != nil {
		m.Init(&r.row)
	}
	m.rows = append(m.rows, r)
}

func (m *KeyedMap[K, R]) overflowRow() *mapRow[K, R] {
	if m.overflow == nil {
		r := &mapRow[K, R]{name: overflowName, labels: pcp.Labels{pcp.NewLabel("overflow", true)}}
		m.append(r)
		m.overflow = r
	}
	return m.overflow
}

// rebuild drops the deleted rows, and makes an index with room for as many again as are left.
func (m *KeyedMap[K, R]) rebuild() {
	m.rows = slices.DeleteFunc(slices.Clone(m.rows), func(r *mapRow[K, R]) bool { return r.deleted.Load() })
	index := &mapIndex[K, R]{maphash.MakeSeed(), make([]atomic.Pointer[mapRow[K, R]], 1<<bits.Len(uint(3*len(m.rows)+8)))}
	for _, r := range m.rows {
		if r != m.overflow {
			index.add(r)
		}
	}
	m.index.Store(index)
}

// Delete removes the row of a key, if there is one, which makes room for another.
func (m *KeyedMap[K, R]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.find(key)
	if r == nil {
		return
	}
	m.full.Store(nil)
	r.deleted.Store(true)
	if m.live--; m.live < len(m.rows)/2 {
		m.rebuild()
	}
}

// All yields each key with its row, oldest first. It leaves out the overflow row. The
// loop may use the map, as to delete rows that have fallen idle.
func (m *KeyedMap[K, R]) All() iter.Seq2[K, *R] {
	return func(yield func(K, *R) bool) {
		for _, r := range m.snapshot() {
			if !r.deleted.Load() && r.name != overflowName && !yield(r.key, &r.row) {
				return
			}
		}
	}
}

// Source returns a source, to be registered, that serves the fields of m's rows as
// metrics below prefix, beside any columns. The package's section on struct tags has
// the rules. The instance domain is called prefix.
func (m *KeyedMap[K, R]) Source(prefix string, columns ...Column[*R]) Source {
	t := m.Table(nil, columns...)
	t.Prefix = prefix
	return t
}

// Table returns a table of m's rows, to be registered.
func (m *KeyedMap[K, R]) Table(inDom *InDom, columns ...Column[*R]) *Table[*R] {
	t := &Table[*R]{InDom: inDom, Collect: m.collect, Columns: columns, counting: pdu.Own}
	if key, err := keyOf[K](); err != nil {
		t.invalid = fmt.Errorf("a map with keys of type %v: %w", reflect.TypeFor[K](), err)
	} else if reflect.TypeFor[K]().Kind() == reflect.Struct {
		t.keyLabels = key
	}
	return t
}

func (m *KeyedMap[K, R]) collect(_ context.Context, rows *Rows[*R]) error {
	for _, r := range m.snapshot() {
		if !r.deleted.Load() {
			rows.LabelNext(r.labels...).Add(r.name, &r.row)
		}
	}
	return nil
}

// snapshot returns the rows, among which some may be deleted.
func (m *KeyedMap[K, R]) snapshot() []*mapRow[K, R] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rows
}
