package pmda

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A Map holds long-lived rows by name, for a program to update as it works and
// an agent to serve. Make R a [sync/atomic] type, or a struct of them.
//
// The zero Map is ready to use and must not be copied afterwards. It is safe for
// concurrent use, and a fetch never blocks it.
type Map[R any] struct {
	// Init, if set, prepares each new row before anyone else sees it, as by setting
	// a [Histogram]'s bounds. It must not use the Map. Set it before the first Get.
	Init func(*R)

	byName sync.Map // of *mapRow[R]

	mu      sync.Mutex   // guards the fields below, and changes to byName
	rows    []*mapRow[R] // oldest first; only appended to or replaced, so a copy of the slice is a snapshot
	deleted int          // among rows
}

type mapRow[R any] struct {
	row     R
	name    string
	deleted atomic.Bool
}

// Get returns the row called name, adding one if there is none. A new row is zero,
// but for what [Map.Init] does to it. The pointer stays good until the row is
// deleted, so a hot path may keep it.
func (m *Map[R]) Get(name string) *R {
	if r := m.find(name); r != nil {
		return &r.row
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.find(name)
	if r == nil {
		r = &mapRow[R]{name: strings.Clone(name)}
		if m.Init != nil {
			m.Init(&r.row)
		}
		m.byName.Store(r.name, r)
		m.rows = append(m.rows, r)
	}
	return &r.row
}

func (m *Map[R]) find(name string) *mapRow[R] {
	held, _ := m.byName.Load(name)
	r, _ := held.(*mapRow[R])
	return r
}

// Delete removes the row called name, if there is one.
func (m *Map[R]) Delete(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.find(name)
	if r == nil {
		return
	}
	m.byName.Delete(name)
	r.deleted.Store(true)
	if m.deleted++; m.deleted > len(m.rows)/2 {
		m.rows = slices.DeleteFunc(slices.Clone(m.rows), func(r *mapRow[R]) bool { return r.deleted.Load() })
		m.deleted = 0
	}
}

// Table returns a table of m's rows, to be registered.
func (m *Map[R]) Table(inDom *InDom, columns ...Column[*R]) *Table[*R] {
	return &Table[*R]{InDom: inDom, Collect: m.collect, Columns: columns}
}

func (m *Map[R]) collect(_ context.Context, rows *Rows[*R]) error {
	for _, r := range m.snapshot() {
		if !r.deleted.Load() {
			rows.Add(r.name, &r.row)
		}
	}
	return nil
}

// snapshot returns the rows, among which some may be deleted.
func (m *Map[R]) snapshot() []*mapRow[R] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rows
}
