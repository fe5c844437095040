package instcache

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/statedir"
)

const (
	// MaxInactive is how many inactive instances the domains of one state
	// directory remember together. One with a long name counts as several.
	MaxInactive = 250_000

	// bytesPerUnit is the length of name and key for which an instance counts once more.
	bytesPerUnit = 256

	// warnInterval is the least time between two warnings about one domain.
	warnInterval = time.Hour
)

// A limiter keeps the inactive instances of a state directory's domains within
// one limit. It takes from the domains that have most, so that one whose names
// never return does not cost the others their ids.
type limiter struct {
	limit int
	quota *quota.Quota // which may leave less room than limit
	total atomic.Int64 // the sum of the domains' inactive, as last published

	trimming sync.Mutex // held by the one call of enforce that works; taken before a domain's lock

	mu      sync.Mutex      // guards the fields below; only the quota's lock is taken under it
	domains map[*domain]int // each one's part of total
	// The keyed ids that were forgotten last, with the hashes of their names.
	// When newer is full it becomes older, so that the two stay bounded.
	newer, older map[domainID]uint32
}

type domainID struct{ domain, id uint32 }

// limiterOf returns the directory's limiter, which lives as long as the directory.
func limiterOf(dir *statedir.Dir) *limiter {
	return dir.Share("inactive instances", func() statedir.Saver {
		return &limiter{limit: MaxInactive, quota: quota.New("", quota.Amount{}), domains: map[*domain]int{}}
	}).(*limiter)
}

// SetQuota has the inactive instances of a directory count against q, and keep within
// it. Call it before the directory has a cache.
func SetQuota(dir *statedir.Dir, q *quota.Quota) { limiterOf(dir).quota = q }

// Trim keeps to the limit in a domain that may never be collected again. If all
// is set, it forgets every inactive instance. Their ids are not given again.
func (c *Cache) Trim(all bool) {
	d := c.lock()
	d.stopExpecting()
	d.planUpkeep()
	d.mu.Unlock()
	if all {
		d.forgetOldest(0)
	}
	d.limiter.enforce()
}

// Delete closes the cache, and removes the files of its domain.
func (c *Cache) Delete() {
	c.Close()
	c.d.dir.Flush()
	c.d.dir.Remove(c.d.file)
	c.d.dir.Remove(c.d.file + ".journal")
}

// Save implements statedir.Saver. A limiter has no file.
func (*limiter) Save(bool) error { return nil }

// publish records how many inactive instances a domain has.
func (l *limiter) publish(d *domain, inactive int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total.Add(int64(inactive - l.domains[d]))
	l.quota.Force(quota.Amount{quota.Inactive: inactive - l.domains[d]})
	if l.domains[d] = inactive; inactive == 0 {
		delete(l.domains, d)
	}
}

// enforce forgets instances if there are too many. It goes an eighth below the
// limit, so that the work is seldom due. The caller holds no domain's lock.
func (l *limiter) enforce() {
	total := int(l.total.Load())
	limit := max(total+min(l.limit-total, l.quota.Room(quota.Inactive)), 0)
	if total <= limit || !l.trimming.TryLock() {
		return
	}
	defer l.trimming.Unlock()
	l.mu.Lock()
	sizes := maps.Clone(l.domains)
	l.mu.Unlock()

	domains := slices.SortedFunc(maps.Keys(sizes), func(a, b *domain) int { return cmp.Compare(sizes[a], sizes[b]) })
	room := limit - limit/8
	for len(domains) > 0 && sizes[domains[0]] <= room/len(domains) {
		room, domains = room-sizes[domains[0]], domains[1:]
	}
	for _, d := range domains {
		d.forgetOldest(room / len(domains))
	}
	if len(domains) > 0 {
		domains[len(domains)-1].warnOfForgetting(len(domains) - 1)
	}
}

// reserve keeps a keyed id for its name for a while after it is forgotten. Ids in
// sequence need no such care, but another name's hash could land on this one.
func (l *limiter) reserve(d *domain, id int32, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.newer == nil || len(l.newer) >= l.limit {
		l.older, l.newer = l.newer, map[domainID]uint32{}
	}
	l.newer[domainID{hashString(d.file), uint32(id)}] = hashString(name)
}

// isReserved reports whether the id is being kept for another name.
func (l *limiter) isReserved(d *domain, id int32, name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := domainID{hashString(d.file), uint32(id)}
	owner, ok := l.newer[key]
	if !ok {
		owner, ok = l.older[key]
	}
	return ok && owner != hashString(name)
}

// units returns how often an instance with so many bytes of text counts towards the limit.
func units(bytes int) int { return 1 + bytes/bytesPerUnit }

// inactiveUnits returns how often an entry counts towards the limit, as it is now.
func (d *domain) inactiveUnits(s slot) int {
	e := &d.entries[s]
	if e.holders > 0 || e.removed || e.explicit || e.expected {
		return 0
	}
	return units(len(e.name) + len(d.key(s)))
}

// recount sets d.inactive from the entries.
func (d *domain) recount() {
	d.inactive = 0
	for i := range d.entries {
		d.inactive += d.inactiveUnits(slot(i))
	}
}

// A stampCounts has the units of the inactive instances that have each stamp.
type stampCounts map[uint32]int

// oldestKept returns the stamp at which the newest instances add up to keep, and
// how much of that stamp's count is beyond it.
func (c stampCounts) oldestKept(keep int) (stamp uint32, excess int) {
	for _, stamp := range slices.Backward(slices.Sorted(maps.Keys(c))) {
		if keep -= c[stamp]; keep <= 0 {
			return stamp, -keep
		}
	}
	return 0, 0
}

// forgetOldest removes all but the newest inactive instances.
func (d *domain) forgetOldest(keep int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := stampCounts{}
	for i := range d.entries {
		if n := d.inactiveUnits(slot(i)); n > 0 {
			counts[d.entries[i].stamp] += n
		}
	}
	oldest, excess := counts.oldestKept(keep)
	for i := range d.entries {
		s, e := slot(i), &d.entries[i]
		n := d.inactiveUnits(s)
		if n == 0 || e.stamp > oldest || e.stamp == oldest && excess <= 0 {
			continue
		}
		if e.stamp == oldest {
			excess -= n
		}
		if d.key(s) != "" {
			d.limiter.reserve(d, e.id, e.name)
			d.hasReserved = true
		}
		d.remove(s)
		d.forgotten++
	}
	d.changed()
	d.compactIfWanted()
	d.planUpkeep()
}

// warnOfForgetting says that d lost instances to the limit, as did so many other domains.
func (d *domain) warnOfForgetting(others int) {
	d.mu.Lock()
	name, forgotten, due := cmp.Or(d.name, d.file), d.forgotten, d.warnedAt.IsZero() || time.Since(d.warnedAt) >= warnInterval
	if due {
		d.warnedAt = time.Now()
	}
	d.mu.Unlock()
	if due {
		d.dir.Logger().Warn("too many instances have come and gone, so the oldest lose their ids; look for names that never return",
			"indom", name, "forgotten", forgotten, "limit", d.limiter.limit, "other_indoms", others)
	}
}

// Dropped implements statedir.Dropper.
func (d *domain) Dropped() { d.limiter.publish(d, 0) }
