package totals

import (
	"cmp"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/quota"
)

const (
	// FirstLifetime is how long a sender lasts until its interval is known. It lets an
	// SDK miss one of its exports, which are 60 s apart by default.
	FirstLifetime = 150 * time.Second
	// grace is added to a lifetime, for the delays of a busy host.
	grace = time.Second
	// Pushes that are closer than this are pieces of one export.
	minInterval = 100 * time.Millisecond
	maxSpread   = time.Hour

	senderBytes = 200
)

// An Arrival is a point's times, with what is known of its sender.
type Arrival struct {
	Start, Time uint64 // by the sender's clock, or 0
	Delta       bool
	Several     bool // other senders have the instrument too, and their increases have times of their own

	Now     Time
	Expires Time // of the sender's gauges
	Quota   *quota.Quota

	// NewSender says that the push is the first that is known of its sender.
	NewSender bool
	// Overlap is set once a point shows that two runs write its series at the same time.
	Overlap bool

	id      uint64
	sender  *sender
	horizon Time
}

// Senders are those of one service. A sender is one scope of one resource.
type Senders struct {
	// Horizon is when the hub began to count. Of an older run it has not seen the beginning.
	Horizon Time
	// Lifetime, if not 0, is how long a sender lasts whatever its interval.
	Lifetime time.Duration

	ledger ledger[*sender]
}

// Mirror stands for the process of a sender whose values are those of a server.
const Mirror = 1

type sender struct {
	process uint64 // the same for all scopes of an SDK, or Mirror
	start   uint64 // stands in for that of a point which has none
	expires Time

	// An export is the pushes of about one moment. These are of the latest.
	export  moment
	gaps    [3]time.Duration // between the latest exports
	resumed bool             // it is the first, or the first since the sender was gone

	latest uint64
	behind moment // the last push, if it was older than latest
	shift  uint64 // makes up for the times that the sender's clock was set back
}

// A moment is one instant by both clocks.
type moment struct {
	sent    uint64
	arrived Time
}

// Hear notes a push, given the times of its first point in a. It fills in the rest of a.
func (all *Senders) Hear(id, process uint64, a *Arrival) error {
	s, at := all.ledger.entries[id].value, moment{a.time(), a.Now}
	if a.NewSender = s == nil; a.NewSender {
		all.ledger.thin(a.Now, a.Quota, func(*sender) {})
		s = &sender{process: process, start: cmp.Or(a.Start, at.sent), export: at, resumed: true}
	}
	s.followClock(at)
	s.notePace(moment{at.sent + s.shift, at.arrived})
	a.id, a.sender, a.horizon = id, s, all.Horizon

	lifetime, keep := FirstLifetime, a.keep()
	if interval := s.interval(); interval > 0 {
		lifetime = interval*5/2 + grace
		keep = max(keep, a.Now.Add(lifetime))
	}
	s.expires = a.Now.Add(cmp.Or(all.Lifetime, lifetime))
	a.Expires = s.expires
	return all.ledger.put(id, entry[*sender]{keep, senderBytes, s}, a.Quota)
}

// followClock tells a clock that was set back from pushes that were overtaken. Those
// come in a rush or in disorder, while the clock's keep pace with the hub's.
func (s *sender) followClock(at moment) {
	if sent := at.sent + s.shift; sent < s.latest {
		advance, waited := time.Duration(at.sent-s.behind.sent), time.Duration(at.arrived-s.behind.arrived)
		if s.behind.sent == 0 || advance <= waited/8 || advance > 2*waited {
			s.behind = at
			return
		}
		s.shift += s.latest - sent + uint64(advance)
	}
	s.latest, s.behind = at.sent+s.shift, moment{}
}

func (s *sender) notePace(at moment) {
	gap := time.Duration(at.arrived - s.export.arrived)
	if gap >= minInterval && at.sent >= s.export.sent+uint64(minInterval) {
		s.export, s.resumed = at, at.arrived > s.expires
		s.gaps = [...]time.Duration{gap, s.gaps[0], s.gaps[1]}
	}
}

// interval returns 0 until the second export. One early export does not shorten it.
func (s *sender) interval() time.Duration { return slices.Max(s.gaps[:]) }

// Living returns the number of processes that have not gone.
func (all *Senders) Living(now Time) int {
	processes := map[uint64]bool{}
	for _, e := range all.ledger.entries {
		if now < e.value.expires {
			processes[e.value.process] = true
		}
	}
	return len(processes)
}

// Sweep forgets the senders that have been gone since cutoff, and others if there are many.
func (all *Senders) Sweep(now, cutoff Time, q *quota.Quota) {
	all.ledger.sweep(now, cutoff, q, func(*sender) {})
}

func (a *Arrival) time() uint64 { return cmp.Or(a.Time, uint64(a.Now)) }

// age returns how long the point's run has been going, at most maxSpread. The answer
// for a run without a start is unknown.
func (a *Arrival) age(unknown time.Duration) time.Duration {
	if a.Start == 0 {
		return unknown
	}
	return span(a.Start, a.time())
}

func span(from, to uint64) time.Duration {
	return time.Duration(min(to-min(from, to), uint64(maxSpread)))
}

// keep returns until when the point's run must be remembered. One that has lasted may well go on.
func (a *Arrival) keep() Time {
	return a.Now.Add(min(max(10*a.age(FirstLifetime), 5*time.Second), time.Hour))
}

// spread returns the time over which to show an increase that accrued in d. None accrues
// for longer than its sender's interval, whatever a clock or a new series' start says.
func (a *Arrival) spread(d time.Duration) time.Duration {
	return min(d, cmp.Or(a.sender.interval(), d))
}

// firstSpread is spread for a delta, or the first point of a run.
func (a *Arrival) firstSpread() time.Duration { return a.spread(a.age(a.sender.interval())) }
