package refresh

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/guard"
)

// After a run that was not worth the wait, requests wait only for the start of the next.
const (
	waitAfterOverrun  = 250 * time.Millisecond
	waitAfterOverruns = 25 * time.Millisecond
)

// A Pace learns from the runs of some work how long it is worth waiting for. The zero
// Pace is ready to use, and it is safe for concurrent use.
type Pace struct {
	took     atomic.Int64 // by the last run
	overruns atomic.Int32 // in a row
}

// Record notes a run, for which requests would wait as long as longest. It is an
// overrun if it took more than that, or was slow to fail.
func (p *Pace) Record(took, longest time.Duration, failed bool) {
	p.took.Store(int64(took))
	if took > longest || failed && took > waitAfterOverruns {
		p.overruns.Add(1)
	} else {
		p.overruns.Store(0)
	}
}

// Overruns returns how many of the latest runs in a row were overruns.
func (p *Pace) Overruns() int { return int(p.overruns.Load()) }

// Limit returns when the request of ctx should stop waiting for a run that began at
// the given time. It has passed if the agent's budget is too low to see the run end.
func (p *Pace) Limit(ctx context.Context, began time.Time, longest time.Duration) time.Time {
	affordable := guard.WaitLimit(ctx).Sub(began)
	switch p.Overruns() {
	case 0:
		if time.Duration(p.took.Load()) > affordable {
			return began
		}
	case 1:
		longest = min(longest, waitAfterOverrun)
	default:
		longest = min(longest, waitAfterOverruns)
	}
	return began.Add(min(longest, affordable))
}
