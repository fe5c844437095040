package instcache

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pmdago/pmda/internal/state/statedir"
)

const (
	journalSuffix  = ".journal"
	journalKind    = "pmdago-journal"
	journalVersion = 1
)

// A journal is the file that holds what DOMAIN.SERIAL lacks: the instances made
// since the last save, the names that C cannot read, and the next id.
type journal struct {
	mu     sync.Mutex // guards the fields below and the file; taken before the domain's
	torn   bool       // a write was cut short,
	intact int64      // and this is the length to go back to
}

// Journaled implements statedir.Journaled.
func (*domain) Journaled() {}

func appendJournalHeader(b []byte) []byte {
	return fmt.Appendf(b, "%s %d\n", journalKind, journalVersion)
}

func appendRecord(b []byte, r *record) []byte {
	b = statedir.AppendQuoted(appendIDAndStamp(b, r), r.name)
	if r.alias != "" || r.key != "" {
		b = statedir.AppendQuoted(statedir.AppendQuoted(b, r.alias), r.key)
	}
	return append(b, '\n')
}

// logNewIDs returns once all the domain's ids are in the files. It does not wait
// for the disk, because the kernel keeps what a killed process has written.
func (d *domain) logNewIDs() {
	d.mu.Lock()
	pending := d.unlogged != none
	if pending {
		d.changed()
	}
	d.mu.Unlock()
	if !pending {
		return
	}
	if err := d.appendToJournal(); err != nil {
		d.dir.Warn(err)
	}
}

func (d *domain) appendToJournal() (err error) {
	if d.readOnly {
		return nil
	}
	j := &d.journal
	j.mu.Lock()
	defer j.mu.Unlock()

	f, err := d.dir.Append(d.file + journalSuffix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if j.torn && j.intact < size {
		if err := f.Truncate(j.intact); err != nil {
			return err
		}
		size = j.intact
	}
	var buf []byte
	if size == 0 {
		buf = appendJournalHeader(buf)
	}

	v := d.openView()
	defer v.close()
	if v.unlogged != none {
		err = v.writeTail(f, buf, v.unlogged)
	}
	if j.torn, j.intact = err != nil, size; err == nil {
		v.logged()
	}
	return err
}

// writeTail writes buf, the records from a slot onwards, and the next id.
func (v *view) writeTail(w io.Writer, buf []byte, from slot) error {
	buf, err := v.write(w, buf, int(v.end-from), func(i int) slot { return from + slot(i) }, appendRecord)
	if err == nil {
		_, err = w.Write(fmt.Appendf(buf, "next %d %d\n", v.next, v.mode()))
	}
	return err
}

// journalContents is a journal as it was read.
type journalContents struct {
	records []record
	hasNext bool
	next    uint32
	reuse   bool
}

func (j *journal) parse(lines *statedir.Lines) (c journalContents) {
	for first := true; lines.Next(); first = false {
		if lines.Cut() {
			// A kill came during an append, before anyone saw these ids.
			j.torn, j.intact = true, lines.Offset()
			break
		}
		if first {
			if !lines.Header(journalKind, journalVersion) {
				break
			}
		} else if err := c.parseLine(lines.Text()); err != nil {
			lines.Bad(err)
		}
	}
	return c
}

func (c *journalContents) parseLine(line []byte) error {
	f := statedir.Fields{Rest: line}
	if bytes.HasPrefix(line, []byte("next")) {
		f.Word()
		if next, mode := f.Uint(), f.Uint(); f.End() == nil {
			c.hasNext, c.next, c.reuse = true, next, mode != 0
		}
		return f.Err
	}
	r := parseIDAndStamp(&f)
	if r.name = f.Quoted(); len(f.Rest) > 0 {
		r.alias, r.key = f.Quoted(), f.Quoted()
	}
	if f.End() == nil {
		c.records = append(c.records, r)
	}
	return f.Err
}
