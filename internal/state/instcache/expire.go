package instcache

import (
	"math"
	"time"
)

const (
	never = math.MaxInt64 // as a time in Unix nanoseconds

	// Nothing expires this soon after loading, when a source may not yet be complete.
	loadGrace = time.Minute
	// The saved stamps of active entries are renewed at an interval in this range.
	minRestamp, maxRestamp = time.Minute, time.Hour
	// Sweeps and renewals come at most this often in each period of expiry.
	upkeepsPerExpiry = 8
	// A longer expiry is taken as never, and so cannot overflow.
	maxExpire = 100 * 365 * 24 * time.Hour
)

func stampOf(t time.Time) uint32 { return uint32(t.Unix()) }

func (d *domain) setExpire(expire time.Duration) {
	if d.expire, d.sweepAt = expire, never; expire > maxExpire {
		d.expire = -1
	}
	if d.expire > 0 {
		d.sweepAt = time.Now().Add(min(expire, loadGrace)).UnixNano()
	}
	d.planUpkeep()
}

// expiresAt returns when an inactive entry with that stamp expires.
func (d *domain) expiresAt(stamp uint32) int64 {
	if d.expire < 0 {
		return never
	}
	return time.Unix(int64(stamp)+1, 0).Add(d.expire).UnixNano() // stamps are rounded down
}

// staleAt returns when the saved stamp of an active entry needs renewing.
func (d *domain) staleAt(stamp uint32) int64 {
	interval := maxRestamp
	if d.expire > 0 {
		interval = min(max(d.expire/upkeepsPerExpiry, minRestamp), maxRestamp)
	}
	return time.Unix(int64(stamp), 0).Add(interval).UnixNano()
}

// upkeep does the work that has fallen due by the end of a collection. Only a
// complete collection shows that an instance is gone.
func (d *domain) upkeep(now time.Time, complete bool) {
	if complete && now.UnixNano() >= d.sweepAt {
		d.sweep(now)
	}
	if now.UnixNano() >= d.restampAt {
		d.restampAt = never
		d.changed()
	}
	if complete && now.UnixNano() >= d.expectUntil {
		d.stopExpecting()
	}
	d.compactIfWanted()
	d.planUpkeep()
}

// stopExpecting counts the last run's instances that have not returned as inactive.
func (d *domain) stopExpecting() {
	for i := range d.entries {
		d.entries[i].expected = false
	}
	d.expectUntil = never
	d.recount()
}

func (d *domain) compactIfWanted() {
	if d.wantsCompaction() {
		moved := d.compact(d.garbage)
		if d.garbage = 0; d.unlogged != none {
			d.unlogged = moved[d.unlogged]
		}
		for c := range d.cursors {
			c.remap(moved)
		}
	}
}

func (d *domain) wantsCompaction() bool { return d.readers == 0 && d.garbage > len(d.entries)/4 }

// planUpkeep sets when End must next take the lock, and brings the limiter up to date.
func (d *domain) planUpkeep() {
	if d.inactive != d.published {
		d.published = d.inactive
		d.limiter.publish(d, d.inactive)
	}
	at := min(d.sweepAt, d.restampAt, d.expectUntil)
	if d.wantsCompaction() {
		at = 0
	}
	d.upkeepAt.Store(at)
}

// sweep removes the entries that have expired.
func (d *domain) sweep(now time.Time) {
	cutoff := now.Add(-d.expire).Unix()
	oldest := uint32(math.MaxUint32)
	for i := range d.entries {
		switch e := &d.entries[i]; {
		case e.removed || e.holders > 0:
		case int64(e.stamp) < cutoff:
			d.remove(slot(i))
			d.changed()
		default:
			oldest = min(oldest, e.stamp)
		}
	}
	d.sweepAt = max(d.expiresAt(oldest), now.Add(d.expire/upkeepsPerExpiry).UnixNano())
}
