package guard

import (
	"context"
	"time"
)

const (
	// freshAge is the most that a result may be old, and still spare a client a call.
	freshAge = time.Second
	// recentAge is how much older than its own duration a result may be, and still stand
	// in for a call that a request cannot wait for.
	recentAge = 2 * time.Second
	// Often is the interval below which a client will find a result that it has not waited
	// for still recent when it asks again.
	Often = freshAge + recentAge
)

// A Load is the state of the budget as one request finds it. It says when clients
// should share the result of a slow call.
type Load struct {
	// Scarce says that a quarter of the budget is used. Clients that a recent result
	// serves then leave the rest to those that none does, as pmlogger mostly is.
	Scarce bool

	// Contended says that the last noticeable wait was another client's.
	Contended bool

	timeout time.Duration
	longest time.Duration // that the request can wait
	stored  time.Time
}

// LoadOf returns the load on the request of ctx, unless nothing has been slow lately.
func LoadOf(ctx context.Context) (l Load, loaded bool) {
	b := budgetOf(ctx)
	if !b.isWatched() {
		return l, false
	}
	left, grace := b.allowance()
	return Load{b.isScarce(b.policy.Timeout - left), b.contended.Load(), b.policy.Timeout, left + grace, b.origin.Add(time.Duration(b.stored.Load()))}, true
}

// Costly reports whether a call that takes so long is worth sharing. One that was
// late is on probation instead.
func (l Load) Costly(took time.Duration) bool {
	return took < l.timeout && (took >= Noticeable || l.Scarce && took >= measurable)
}

// Affords reports whether the request can wait for a call that takes so long.
func (l Load) Affords(took time.Duration) bool { return took < l.longest }

// Yields reports whether a client that asks [Often] should not wait for slow work now.
func (l Load) Yields() bool { return l.Scarce && l.Contended }

// Fresh reports whether a result is as good as that of a new call, which would take
// longer than this one has been ready.
func (l Load) Fresh(ended time.Time, took time.Duration) bool {
	return l.Recent(ended, took) && time.Since(ended) < min(took, freshAge)
}

// Recent reports whether a result is better than none.
func (l Load) Recent(ended time.Time, took time.Duration) bool {
	return !ended.Add(-took).Before(l.stored) && time.Since(ended) < RecentFor(took)
}

// RecentFor returns for how long the result of a call that took so long is recent.
func RecentFor(took time.Duration) time.Duration { return recentAge + took }
