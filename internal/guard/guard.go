// Package guard runs an agent author's code so that it cannot delay or break
// the reply to pmcd: it bounds the wait, contains panics, and keeps a stuck
// callback from being called again.
package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// ErrLate is the outcome of a call that missed its deadline, or that was not
// made because an earlier one is still running.
var ErrLate = fmt.Errorf("callback is late: %w", pcp.ErrAgain)

// ErrPanic is the outcome of a call that panicked or ended its goroutine.
var ErrPanic = errors.New("callback panicked")

// A Task is a piece of the author's code.
type Task interface {
	Run(context.Context) error
}

// Func is a function as a Task.
type Func func(context.Context) error

// Run calls f.
func (f Func) Run(ctx context.Context) error { return f(ctx) }

// A Purpose is the kind of request that a call serves. After a late call, the
// next ones for the same purpose are on probation: they run in the background
// and are hardly waited for, until one of them ends in time.
type Purpose uint32

// The purposes. A Store is never on probation, since it must not be reported as
// failed merely to save time.
const (
	Store Purpose = 0
	Fetch Purpose = 1 << iota
	Instances
	Labels
	Metadata
	Refresh // of a tree. It runs in the background, and its caller keeps to the budget.
)

// budgeted reports whether the budget may cut a call short. pmlogger exits if it is
// refused a name or a descriptor, and a store may take effect in any case.
func (p Purpose) budgeted() bool { return p&(Fetch|Instances|Labels) != 0 }

// A Guard makes the calls of one source for one agent. It is small, as a fetch may
// read thousands of them.
type Guard struct {
	lock        *Lock
	onProbation atomic.Uint32 // a set of Purposes
	failing     atomic.Bool   // no call has succeeded since the last fault
	last        atomic.Int64  // see Took
	*Record
}

// New returns a guard whose calls run under lock.
func New(name string, lock *Lock) *Guard { return &Guard{lock: lock, Record: &Record{Name: name}} }

// Took returns how long the last call took that was timed. Slow calls are.
func (g *Guard) Took() time.Duration { return time.Duration(g.last.Load()) }

// Ended returns when that call ended, if it took a millisecond or more.
func (g *Guard) Ended() time.Time { return time.Unix(0, g.ended.Load()) }

func (g *Guard) subject() slog.Attr { return slog.String("collector", g.Name) }

func (g *Guard) countCall(began time.Time) {
	took := time.Since(began)
	g.Calls.Add(1)
	g.Nanos.Add(uint64(took))
	g.noteDuration(took)
}

// reportError logs a task's error. A bare code is one that the author chose for
// the client to see, and an error after a cancellation has been logged as
// lateness, so neither is logged.
func (g *Guard) reportError(ctx context.Context, p *Policy, err error) {
	if _, bare := err.(pcp.Error); bare || errors.Is(err, ErrLate) || ctx.Err() != nil { //nolint:errorlint // a wrapped code has more to say
		return
	}
	cause := p.Scrub(fmt.Sprint(err))
	g.noteFault(cause)
	g.Faults.Errors.Add(1)
	p.Totals.Errors.Add(1)
	p.Log.Print(slog.LevelWarn, "collector failed", g.subject(), slog.String("error", cause))
}

func (g *Guard) reportPanic(p *Policy, panicked *PanicError) {
	cause := p.Scrub(panicked.Cause)
	g.noteFault("panic: " + cause)
	g.Faults.Panics.Add(1)
	p.Totals.Panics.Add(1)
	p.Log.Print(slog.LevelError, "collector panicked", g.subject(), slog.String("panic", cause), slog.String("stack", panicked.Stack))
}

func (g *Guard) reportLate(p *Policy, purpose Purpose, elapsed slog.Attr, stack lateStack) {
	g.onProbation.Or(uint32(purpose))
	g.Faults.Timeouts.Add(1)
	p.Totals.Timeouts.Add(1)
	details := []slog.Attr{elapsed}
	if !g.stackLogged.Swap(true) {
		details = append(details, slog.Any("stack", stack))
	}
	p.Log.Print(slog.LevelWarn, "collector is late; clients get \"try again\" until it returns", g.subject(), details...)
}
