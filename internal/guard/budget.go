package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// pmcd works in rounds, in each of which it serves one request of every client that
// has one. A tool needs about six rounds to connect and fetch a value.
const (
	// budgetRounds is how many rounds in a row share one budget.
	budgetRounds = 8
	// idleRound is how much time between requests counts as a round, as pmcd was free.
	idleRound = 50 * time.Millisecond

	// The reserve keeps quick calls served when slow ones have used up the budget. A
	// request may have half of what is left of it, and at least minGrace.
	reserve  = 300 * time.Millisecond
	minGrace = 2 * time.Millisecond

	// Noticeable is the shortest wait that counts as slow.
	Noticeable = 100 * time.Millisecond

	// measurable is the shortest call beside which reading the clock is cheap.
	measurable = time.Millisecond
	// watchedRequests is for how many requests slow calls may be shared after a noticeable wait.
	watchedRequests = 256
)

// A Budget limits how long an agent keeps pmcd waiting, over all of pmcd's clients:
// the requests of any eight rounds in a row wait for one Timeout between them.
//
// Only the goroutine that answers requests may call its methods.
type Budget struct {
	policy *Policy
	origin time.Time

	// These describe the current request, to any goroutine. Times count from origin.
	began, used, stored atomic.Int64
	watched             atomic.Int32
	lastWait            atomic.Pointer[wait]
	contended           atomic.Bool // it was another client that last had a noticeable wait

	waits          [budgetRounds]time.Duration // those of the latest rounds, as a ring
	sum            time.Duration
	round          Round
	client, waiter *Round // stand for the clients of the last request, and of the last noticeable wait
	slowestStore   time.Duration
	storeRound     Round // of that store
	idleSince      time.Time
	idle           time.Duration // that has not yet counted as a round
}

// A Round is the number of one of pmcd's rounds. None has the zero Round.
type Round uint64

type budgetKey struct{}

// NewBudget returns a full budget, and a context through which calls find it.
func NewBudget(parent context.Context, p *Policy) (*Budget, context.Context) {
	b := &Budget{policy: p, origin: time.Now(), round: 1}
	return b, context.WithValue(parent, budgetKey{}, b)
}

func budgetOf(ctx context.Context) *Budget {
	b, _ := ctx.Value(budgetKey{}).(*Budget)
	return b
}

// NoteClient records a request that pmcd passes on once in a round. The client's last
// such request was in the round *last, so if that is the current one, it is over.
func (b *Budget) NoteClient(last *Round) {
	if *last == b.round {
		b.nextRound()
	}
	*last, b.client = b.round, last
	if b.isWatched() {
		b.contended.Store(b.waiter != nil && b.waiter != last)
	}
}

// NoteStore records a request to store values, which outdates shared results.
func (b *Budget) NoteStore(began time.Time, took time.Duration) {
	b.stored.Store(int64(began.Add(took).Sub(b.origin)))
	if took > b.SlowestStore() {
		b.slowestStore, b.storeRound = took, b.round
	}
}

// SlowestStore returns how long the slowest store took in the rounds that share the budget.
func (b *Budget) SlowestStore() time.Duration {
	if b.round-b.storeRound >= budgetRounds {
		return 0
	}
	return b.slowestStore
}

func (b *Budget) nextRound() {
	b.round++
	oldest := &b.waits[b.round%budgetRounds]
	b.sum, *oldest = b.sum-*oldest, 0
}

// Begin starts a request.
func (b *Budget) Begin(now time.Time) {
	b.idle += min(now.Sub(b.idleSince), budgetRounds*idleRound)
	for ; b.idle >= idleRound; b.idle -= idleRound {
		b.nextRound()
	}
	b.began.Store(int64(now.Sub(b.origin)))
	b.used.Store(int64(b.sum))
}

// End charges the budget for a request.
func (b *Budget) End(began time.Time, took time.Duration) {
	b.waits[b.round%budgetRounds] += took
	b.sum += took
	b.idleSince = began.Add(took)
	if took >= Noticeable {
		b.waiter = b.client
	} else if b.sum < Noticeable {
		b.waiter = nil
	}
	if took >= Noticeable || b.isScarce(b.sum) {
		b.watched.Store(watchedRequests)
	} else if b.isWatched() {
		b.watched.Add(-1)
	}
}

func (b *Budget) isScarce(used time.Duration) bool { return used > b.policy.Timeout/4 }

// isInUse reports whether the current request follows closely on a noticeable wait.
func (b *Budget) isInUse() bool { return b.isWatched() && b.used.Load() >= int64(Noticeable) }

type wait struct {
	guard *Guard
	ended time.Time
}

func (b *Budget) noteWait(g *Guard, from time.Time) {
	// When a handler wraps a registry, the wait for the handler ends just after
	// the wait for the collector that is the real cause.
	if now := time.Now(); b != nil && now.Sub(from) >= Noticeable && b.WaitedFor(now.Add(-Noticeable)) == "" {
		b.lastWait.Store(&wait{g, now})
	}
}

// WaitedFor returns the name of the guard that was last waited for, or "" if none has
// been since the given time. Any goroutine may call it.
func (b *Budget) WaitedFor(since time.Time) string {
	if w := b.lastWait.Load(); w != nil && w.ended.After(since) {
		return w.guard.Name
	}
	return ""
}

func (b *Budget) isWatched() bool { return b != nil && b.watched.Load() > 0 }

// allowance returns how long the current request may wait for slow work, and how much
// longer for calls to return.
func (b *Budget) allowance() (left, grace time.Duration) {
	left = b.policy.Timeout - time.Duration(b.used.Load())
	return max(left, 0), max((reserve+min(left, 0))/2, minGrace)
}

// limit returns when the current request must give up, if it takes so many quarters of
// its grace, or else the deadline if that is earlier. A nil Budget has no limit.
func (b *Budget) limit(deadline time.Time, quarters int) time.Time {
	if b == nil || b.used.Load() < int64(minGrace) {
		return deadline
	}
	left, grace := b.allowance()
	return earlier(deadline, b.origin.Add(time.Duration(b.began.Load())+left+grace/4*time.Duration(quarters)))
}

// Those who wait for each other give up in this order, each after so many quarters of the grace.
const (
	callbackGrace = 0
	treeGrace     = 2
	sourceGrace   = 4
	handlerGrace  = 5
)

// WaitLimit returns when a callback should stop waiting for slow work, and answer
// with what it has. That is in time for the deadline of ctx, and within the budget
// of the agent. It may have passed.
func WaitLimit(ctx context.Context) time.Time {
	limit, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		limit = time.Now().Add(time.Hour)
	}
	b := budgetOf(ctx)
	if b == nil {
		return limit
	}
	// The deadline that a callback is told is later than the true one.
	return b.limit(limit.Add(-2*b.policy.probationWait()), callbackGrace)
}

// TreeLimit returns when the request of ctx stops waiting for a tree whose refresh has
// the given deadline. That leaves some time to the sources within it.
func TreeLimit(ctx context.Context, deadline time.Time) time.Time {
	return budgetOf(ctx).limit(deadline, treeGrace)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
