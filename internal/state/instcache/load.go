package instcache

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
)

const (
	// lostIDs is how many ids to pass over when the end of the cache file is lost
	// and no journal says what the highest was.
	lostIDs = 1_000_000
	// sampleLines is how many lines are read before estimating their number.
	sampleLines = 1024
	// activeSpread is by how many seconds the stamps of one save's active instances can differ.
	activeSpread = 1
)

// A loader merges the two files into an empty domain.
type loader struct {
	*domain
	log     journalContents
	aliased map[int32]*record // the journal's records that the cache file cannot hold
	now     uint32

	afterAll, afterUnkeyed uint32 // one more than the highest id
	lostEnd                bool
}

func (d *domain) load(o Options) {
	d.mu.Lock()
	d.name, d.numbered, d.verbatim, d.expire = o.Name, o.Numbered, o.Verbatim, DefaultExpire
	l := loader{domain: d, now: stampOf(time.Now())}
	// A save writes the journal last, so reading it first misses nothing.
	journal := d.dir.Read(d.file+journalSuffix, l.readJournal)
	cache := d.dir.Read(d.file, l.readCacheFile)
	l.expectActive(0)
	l.replay()
	d.recount()
	d.readOnly = journal == statedir.Untouchable || cache == statedir.Untouchable
	d.mu.Unlock()

	// A damaged journal is also the copy set aside, so nothing may be appended to it.
	if journal == statedir.Damaged || cache == statedir.Damaged {
		if err := d.Save(false); err != nil {
			d.dir.Warn(err)
			d.dir.Changed(d)
		}
	}
}

func (l *loader) readJournal(lines *statedir.Lines) {
	l.log = l.journal.parse(lines)
	l.aliased = map[int32]*record{}
	for i := range l.log.records {
		r := &l.log.records[i]
		// Try both forms, as Numbered may have changed since the file was written.
		_, _, plain := r.filed(false)
		if _, _, numbered := r.filed(true); !plain || !numbered {
			l.aliased[r.id] = r
		}
	}
}

func (l *loader) readCacheFile(lines *statedir.Lines) {
	if !lines.Next() {
		lines.Bad(errors.New("the file is empty"))
		return
	}
	h, version, err := parseHeader(lines.Text())
	switch {
	case version > cacheVersion && !looksLikeEntry(lines.Text()):
		lines.Newer(version, cacheVersion)
		return
	case lines.Cut():
		lines.Bad(statedir.ErrCutShort)
		l.lostEnd = true
	case err != nil:
		if lines.Bad(err); looksLikeEntry(lines.Text()) {
			_ = l.readLine(lines.Text()) // the damage is reported already
		}
	default:
		l.header = h
	}
	for lines.Next() {
		err := statedir.ErrCutShort // The name may be incomplete, so it cannot be trusted.
		if !lines.Cut() {
			err = l.readLine(lines.Text())
		}
		if l.lostEnd = err != nil; err != nil {
			lines.Bad(err)
			f := statedir.Fields{Rest: lines.Text()}
			if r := parseIDAndStamp(&f); f.Err == nil {
				l.noteID(r.id, r.key != "")
			}
		} else if len(l.entries) == sampleLines {
			l.reserve(int(min(sampleLines*lines.Size()/lines.Offset(), 1<<24)))
		}
	}
	l.lostEnd = l.lostEnd && len(l.entries) > 0
}

// looksLikeEntry tells the first line of a file that lost its header from the
// header of a later version: no mode is as large as a stamp.
func looksLikeEntry(line []byte) bool {
	r, err := parseLine(line)
	return err == nil && r.stamp > 1<<20
}

func (l *loader) readLine(line []byte) error {
	r, err := parseLine(line)
	if err != nil {
		return err
	}
	if full := l.aliased[r.id]; full != nil && full.filedAs(r.name) {
		r.name, r.alias, r.key = full.name, full.alias, full.key
	} else if l.numbered {
		r.name = unnumbered(r.id, r.name)
	}
	if l.findID(r.id) != none {
		return fmt.Errorf("the id %d is there twice", r.id)
	}
	switch {
	case l.findName(r.name) == none:
		l.add(r)
	case l.numbered:
		l.insertUnnamed(r) // a C agent may repeat a name after different numbers
		l.noteID(r.id, r.key != "")
	default:
		return fmt.Errorf("the name %.40q is there twice", r.name)
	}
	return nil
}

func (r *record) filedAs(name string) bool {
	_, plain, _ := r.filed(false)
	_, numbered, _ := r.filed(true)
	return name == plain || name == numbered
}

func (l *loader) add(r record) {
	l.insert(r)
	l.noteID(r.id, r.key != "")
}

func (l *loader) noteID(id int32, keyed bool) {
	l.afterAll = max(l.afterAll, uint32(id)+1)
	if !keyed {
		l.afterUnkeyed = max(l.afterUnkeyed, uint32(id)+1)
	}
}

// expectActive keeps the entries of one file that were active in the last run
// out of the limit, until they have had time to return. from is the file's first slot.
func (l *loader) expectActive(from int) {
	entries := l.entries[from:]
	var newest uint32
	for i := range entries {
		newest = max(newest, entries[i].stamp)
	}
	for i := range entries {
		entries[i].expected = newest-entries[i].stamp <= activeSpread
	}
	if len(entries) > 0 {
		l.expectUntil = time.Now().Add(loadGrace).UnixNano()
	}
}

// replay adds what only the journal has, and settles the next id.
func (l *loader) replay() {
	first := len(l.entries)
	for _, r := range l.log.records {
		if l.resolveClashes(r) {
			l.add(r)
			l.reuse = l.reuse || r.key != ""
			l.changed()
		}
	}
	l.expectActive(first)
	for i := range l.entries {
		e := &l.entries[i]
		e.stamp = min(e.stamp, l.now) // a stamp from a wrong clock must still expire
	}
	l.reuse = l.reuse || l.log.reuse
	switch {
	case !l.reuse:
		l.next = max(l.afterAll, l.log.next)
	case l.log.hasNext:
		l.next = l.log.next
	default:
		l.next = l.afterUnkeyed
	}
	if l.lostEnd && !l.log.hasNext && l.next+lostIDs < uint32(l.maxID) {
		l.next += lostIDs
	}
}

// resolveClashes reports whether a record of the journal is to be added, and removes
// the entries that clash with it. The two disagree if an id or name came back after it
// expired, or if a C agent ran since. Either way the later stamp is right.
func (l *loader) resolveClashes(r record) bool {
	sameID, sameName := l.findID(r.id), l.findName(r.name)
	if sameID != none && sameID == sameName {
		return false
	}
	newer := func(s slot) bool { return s != none && l.entries[s].stamp > r.stamp }
	if newer(sameID) || newer(sameName) {
		return false
	}
	sameWord := none
	if !l.numbered && !l.verbatim {
		sameWord = l.findWord(firstWord(cmp.Or(r.alias, r.name)))
	}
	for _, s := range []slot{sameID, sameName, sameWord} {
		if s != none && !newer(s) && !l.entries[s].removed {
			l.remove(s)
		}
	}
	return true
}
