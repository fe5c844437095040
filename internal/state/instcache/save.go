package instcache

import (
	"io"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// batchSize is how many entries a writer copies each time it has the lock. It is small, as
// a domain whose rows keep changing makes a batch for each fetch.
const batchSize = 32

// A view lets a file be written from a domain that is in use. It covers the
// entries that existed when it was opened, and until it is closed they stay in
// their slots.
type view struct {
	d *domain
	header
	next                uint32
	end, unlogged       slot
	numbered, ascending bool
	now                 uint32
}

func (d *domain) openView() *view {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readers++
	return &view{
		d: d, header: d.header, next: d.next, end: slot(len(d.entries)), unlogged: d.unlogged,
		numbered: d.numbered, ascending: !d.shuffled, now: stampOf(time.Now()),
	}
}

func (v *view) close() {
	v.d.mu.Lock()
	defer v.d.mu.Unlock()
	v.d.readers--
	v.d.planUpkeep()
}

// logged notes that the files have all the entries of the view.
func (v *view) logged() {
	d := v.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if int(v.end) == len(d.entries) {
		d.unlogged = none
	} else if d.unlogged != none {
		d.unlogged = max(d.unlogged, v.end)
	}
}

// write formats the saved entries among n slots after buf. It returns the last
// of the text unwritten, so that a small file takes one system call.
func (v *view) write(w io.Writer, buf []byte, n int, slotAt func(int) slot, format func([]byte, *record) []byte) ([]byte, error) {
	batch, buf := make([]record, 0, min(n, batchSize)), slices.Grow(buf, min(128*n, 40<<10))
	for start := 0; start < n; start += batchSize {
		batch = batch[:0]
		v.d.mu.Lock()
		for i := start; i < min(start+batchSize, n); i++ {
			s := slotAt(i)
			if e := &v.d.entries[s]; !e.removed && !e.explicit {
				if e.holders > 0 {
					e.stamp = v.now
				}
				r := v.d.record(s)
				r.stamp = min(r.stamp, v.now) // The next load takes the newest stamp for the active ones.
				batch = append(batch, r)
			}
		}
		v.d.mu.Unlock()

		for i := range batch {
			buf = format(buf, &batch[i])
		}
		if len(buf) >= 32<<10 {
			if _, err := w.Write(buf); err != nil {
				return nil, err
			}
			buf = buf[:0]
		}
	}
	return buf, nil
}

// byID returns the view's slots in the order of their ids, which is the only
// order that C loads in linear time.
func (v *view) byID() func(int) slot {
	if v.ascending {
		return func(i int) slot { return slot(i) }
	}
	pairs := make([]int64, v.end)
	for start := 0; start < len(pairs); start += batchSize {
		v.d.mu.Lock()
		for i := start; i < min(start+batchSize, len(pairs)); i++ {
			pairs[i] = int64(v.d.entries[i].id)<<32 | int64(i)
		}
		v.d.mu.Unlock()
	}
	slices.Sort(pairs)
	return func(i int) slot { return slot(pairs[i]) }
}

// Save implements statedir.Saver. It replaces the cache file and then the
// journal; after a kill between the two, the old journal merely repeats itself.
func (d *domain) Save(durable bool) error {
	if d.readOnly {
		return statedir.ErrReadOnly
	}
	d.mu.Lock()
	d.dirty = false
	d.restampAt = d.staleAt(stampOf(time.Now()))
	d.mu.Unlock()

	v := d.openView()
	defer v.close()
	unreadable, err := v.saveCacheFile(durable)
	if err != nil {
		return err
	}
	return v.saveJournal(unreadable, durable)
}

// saveCacheFile returns the journal's lines for the records that C cannot hold.
func (v *view) saveCacheFile(durable bool) (unreadable []byte, err error) {
	f, err := v.d.dir.Create(v.d.file)
	if err != nil {
		return nil, err
	}
	defer f.Discard()
	buf, err := v.write(f, v.firstLine(), int(v.end), v.byID(), func(b []byte, r *record) []byte {
		key, name, whole := r.filed(v.numbered)
		if !whole {
			unreadable = appendRecord(unreadable, r)
		}
		return appendLine(b, r, key, name)
	})
	if err == nil {
		_, err = f.Write(buf)
	}
	if err == nil && durable && f.Replaces() {
		err = f.Sync()
	}
	if err == nil {
		err = f.Commit()
	}
	return unreadable, err
}

func (v *view) saveJournal(unreadable []byte, durable bool) error {
	d := v.d
	f, err := d.dir.Create(d.file + journalSuffix)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(append(appendJournalHeader(nil), unreadable...)); err != nil {
		return err
	}
	if durable && len(unreadable) > 0 {
		if err := f.Sync(); err != nil {
			return err
		}
	}

	// Appends wait only while the entries made during this save are carried over.
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	latest := d.openView()
	defer latest.close()
	if err := latest.writeTail(f, nil, v.end); err != nil {
		return err
	}
	if err := f.Commit(); err != nil {
		return err
	}
	d.journal.torn = false
	latest.logged()
	if latest.end > v.end {
		d.mu.Lock()
		d.changed()
		d.mu.Unlock()
	}
	return nil
}
