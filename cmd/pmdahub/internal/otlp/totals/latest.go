package totals

import (
	"cmp"
	"iter"
	"slices"

	"github.com/pmdago/pmda/internal/quota"
)

// WriterBytes is the memory for each run of a [Latest], with the instance that it needs.
const WriterBytes = 200

// A Latest is a series that has the latest point of each run that is going: a gauge, or
// the counter of a server that a Collector reads. The zero Latest has had no point.
type Latest[N Number] struct {
	writers []writer[N] // by their starts
	naming  naming
}

// A naming is how the runs of a series are told apart. Two receivers that read two servers may
// send one resource, and at first that looks just like a Collector that has restarted.
type naming int

const (
	// unproven is for a server's series. While two runs are going it has no value, until
	// one of them has gone or they are seen to overlap.
	unproven naming = iota
	// byRun gives each run a number that no other will have, so no server ever continues another's series.
	byRun
	// byRank numbers the runs that are going from 1 up.
	byRank
)

type writer[N Number] struct {
	start, sender uint64
	time          uint64
	expires       Time
	value         counter[N]
}

func (l *Latest[N]) find(a *Arrival) (w writer[N], i int, found bool) {
	w = writer[N]{start: cmp.Or(a.Start, a.sender.start), sender: a.id, time: a.time() + a.sender.shift}
	if len(l.writers) == 1 && l.writers[0].start == w.start && l.writers[0].sender == w.sender {
		return w, 0, true
	}
	i, found = slices.BinarySearchFunc(l.writers, w, byStart)
	return w, i, found
}

func byStart[N Number](a, b writer[N]) int {
	return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.sender, b.sender))
}

// Set takes a point. The increases of a counter are spread out. After an error no value has changed.
func (l *Latest[N]) Set(value N, isCounter bool, a *Arrival) (err error) {
	next, i, found := l.find(a)
	if !found {
		l.chooseNaming(next, a)
		if i, err = l.admit(next, a); i < 0 {
			return err
		}
	}
	w := &l.writers[i]
	for j := range l.writers { // Runs overlap if each goes on after the other has pushed.
		if found && j != i && l.writers[j].time >= w.time && next.time > l.writers[j].time {
			if a.Overlap = true; a.sender.process == Mirror {
				l.naming = byRun
			}
		}
	}
	switch going := a.Now < w.expires; {
	case next.time < w.time && (going || w.expires == removed):
		return nil
	case isCounter && going && value >= w.value.total:
		w.value.add(value-w.value.total, a, a.spread(span(w.time, next.time)))
		w.value.total = value // whatever the rounding
	default:
		w.value.set(value)
	}
	w.time, w.expires = next.time, a.Expires
	return nil
}

// chooseNaming comes before a new run is admitted.
func (l *Latest[N]) chooseNaming(next writer[N], a *Arrival) {
	isGoing := func(w writer[N]) bool { return a.Now < w.expires }
	isOverdue := func(w writer[N]) bool {
		return isGoing(w) && a.sender.interval() > 0 && span(w.time, next.time) > 2*a.sender.interval()
	}
	switch {
	case a.sender.process != Mirror:
		l.naming = byRank
	case !slices.ContainsFunc(l.writers, isGoing):
		l.naming = unproven
	case l.naming == unproven && len(l.writers) > 1 && slices.ContainsFunc(l.writers, isOverdue):
		l.naming = byRank // No run comes again, as each point has a start of its own.
	}
}

// replaces reports whether a new run takes the place of w, as when that has not been
// seen since the new one started. If w pushes again, the two overlap.
func (l *Latest[N]) replaces(next, w writer[N]) bool {
	return l.naming != byRun && w.start < next.start && (w.time <= next.start || l.naming == byRank && w.sender == next.sender)
}

// admit makes room for a new run, and returns its place or -1.
func (l *Latest[N]) admit(next writer[N], a *Arrival) (int, error) {
	if slices.ContainsFunc(l.writers, func(w writer[N]) bool {
		return a.Now < w.expires && next.start < w.start && next.time <= w.start
	}) {
		return -1, nil // It is a late point of a run that has been replaced.
	}
	before := len(l.writers)
	heir := writer[N]{start: next.start, sender: next.sender}
	l.writers = slices.DeleteFunc(l.writers, func(w writer[N]) bool {
		replaced := l.replaces(next, w)
		if replaced && w.sender == next.sender {
			heir.time, heir.expires, heir.value = w.time, w.expires, w.value
		}
		return replaced || a.Now >= w.expires
	})
	if before > 0 && len(l.writers) == before {
		if err := a.Quota.Take(quota.Amount{quota.Series: 1, quota.Bytes: WriterBytes}); err != nil {
			return -1, err
		}
	}
	i, _ := slices.BinarySearchFunc(l.writers, heir, byStart)
	l.writers = slices.Insert(l.writers, i, heir)
	return i, nil
}

// removed is when a writer expires that has said that it has no value.
const removed Time = 1

// Remove takes a point that has no recorded value.
func (l *Latest[N]) Remove(a *Arrival) {
	next, _, _ := l.find(a)
	for i := range l.writers {
		if w := &l.writers[i]; w.sender == next.sender && w.time <= next.time && (w.start == next.start || a.Start == 0) {
			w.time, w.expires = next.time, removed
		}
	}
}

// At yields the value of each run that is going, with its number, which is 1 for the series'
// own instance. If none is, it yields that of the last to go, unless that was before keptSince.
func (l *Latest[N]) At(now, keptSince Time) iter.Seq2[int, N] {
	return func(yield func(int, N) bool) {
		number, since := 0, l.servedSince(now, keptSince)
		if l.naming == unproven && l.hasSeveral(since) {
			return
		}
		for i := range l.writers {
			w := &l.writers[i]
			if w.expires <= since {
				continue
			}
			if number++; l.naming == byRun {
				number = w.number()
			}
			if !yield(number, w.value.at(now)) {
				return
			}
		}
	}
}

// number has nine digits. It is the same in all series of the run, and after a restart of the hub.
func (w *writer[N]) number() int { return 1e8 + int(Mix(w.start, w.sender)%9e8) }

func (l *Latest[N]) hasSeveral(since Time) bool {
	served := 0
	for i := range l.writers {
		if l.writers[i].expires > since {
			served++
		}
	}
	return served > 1
}

func (l *Latest[N]) servedSince(now, keptSince Time) Time {
	for i := range l.writers {
		keptSince = max(keptSince, l.writers[i].expires-1)
	}
	return min(now, keptSince)
}

// Sweep forgets the runs that At does not yield, and returns how many are left.
func (l *Latest[N]) Sweep(now, keptSince Time) int {
	since := l.servedSince(now, keptSince)
	l.writers = slices.DeleteFunc(l.writers, func(w writer[N]) bool { return w.expires <= since })
	return len(l.writers)
}
