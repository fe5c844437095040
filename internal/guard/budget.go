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
	// idleRound is the pause between requests that counts as a round, as pmcd was free.
	idleRound = 50 * time.Millisecond
)

// A Budget limits how long an agent keeps pmcd waiting, over all of pmcd's clients:
// the requests of any eight rounds in a row wait for one Timeout between them.
//
// Only the goroutine that answers requests may call its methods.
type Budget struct {
	policy *Policy
	origin time.Time
	limit  atomic.Int64 // when the current request stops waiting, as a duration after origin

	waits     [budgetRounds]time.Duration // those of the latest rounds, as a ring
	used      time.Duration               // their sum
	round     Round
	idleSince time.Time
}

// A Round is the number of one of pmcd's rounds. None has the zero Round.
type Round uint64

type budgetKey struct{}

// NewBudget returns a full budget, and a context in which [WaitLimit] finds it.
func NewBudget(parent context.Context, p *Policy) (*Budget, context.Context) {
	b := &Budget{policy: p, origin: time.Now(), round: 1}
	return b, context.WithValue(parent, budgetKey{}, b)
}

// NoteClient records a request that pmcd passes on once in a round. The client's last
// such request was in the round *last, so if that is the current one, it is over.
func (b *Budget) NoteClient(last *Round) {
	if *last == b.round {
		b.nextRound()
	}
	*last = b.round
}

func (b *Budget) nextRound() {
	b.round++
	oldest := &b.waits[b.round%budgetRounds]
	b.used, *oldest = b.used-*oldest, 0
}

// Begin starts a request, and returns how long it may wait.
func (b *Budget) Begin(now time.Time) time.Duration {
	for range min(now.Sub(b.idleSince)/idleRound, budgetRounds) {
		b.nextRound()
	}
	left := max(b.policy.Timeout-b.used, 0)
	b.limit.Store(int64(now.Sub(b.origin) + left))
	return left
}

// End charges the budget for a request.
func (b *Budget) End(began time.Time, took time.Duration) {
	b.waits[b.round%budgetRounds] += took
	b.used += took
	b.idleSince = began.Add(took)
}

// WaitLimit returns when a callback should stop waiting for slow work, and answer
// with what it has. That is in time for the deadline of ctx, and within the budget
// of the agent. It may have passed.
func WaitLimit(ctx context.Context) time.Time {
	limit, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		limit = time.Now().Add(time.Hour)
	}
	b, ok := ctx.Value(budgetKey{}).(*Budget)
	if !ok {
		return limit
	}
	// The deadline that a callback is told is later than the true one.
	return earlier(limit.Add(-2*b.policy.probationWait()), b.origin.Add(time.Duration(b.limit.Load())))
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
