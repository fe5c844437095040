package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/refresh"
)

// A Process is one [Source] in the table. It is safe for concurrent use.
type Process struct {
	table   *Table
	service *service
	who     Publisher
	run     run
	source  Source
	quota   *quota.Quota
	notices *ratelog.Log
	pace    refresh.Pace

	described atomic.Pointer[time.Time] // set before it first serves
	isQuick   atomic.Bool               // it answered the last request at once

	// calling is the process's lock. It holds a token while someone calls the source, and guards the fields below.
	calling  chan struct{}
	stale    bool // its metrics may differ from the view
	mappings map[mappingKey]*mapping

	// view is nil until the process is ready. Changing it takes both the process's lock and
	// the table's lock, so either is enough for reading it.
	view *view

	serves bool // guarded by the table's lock
}

// Name returns the name that the process's metrics lie below, such as "hub.shop".
func (p *Process) Name() string { return p.table.opts.Root + "." + p.service.name }

// Quota returns what the process's series count against, until it leaves.
func (p *Process) Quota() *quota.Quota { return p.quota }

// Refresh has the table read the source's description, and serve the process if
// it does not yet.
func (p *Process) Refresh(deadline time.Time) error {
	if !p.lock(deadline) {
		return ErrLate
	}
	defer p.unlock()
	return p.describe(Call{Deadline: deadline})
}

// Leave takes the process out of the table. Further calls do nothing.
func (p *Process) Leave() { p.leave() }

func (p *Process) leave() (wasIn bool) {
	t, s := p.table, p.service
	t.mu.Lock()
	i := slices.Index(s.processes, p)
	if i >= 0 {
		s.processes = slices.Delete(s.processes, i, i+1)
		if !p.serves && p.view != nil { // Reading its counters has listed its instances.
			time.AfterFunc(instancesLinger, p.releaseInstances)
		}
		s.chooseServing()
		s.relist()
	}
	t.mu.Unlock()
	if i >= 0 {
		p.quota.Close()
		p.log(slog.LevelInfo, "process has gone")
	}
	return i >= 0
}

// drop is Leave at the table's wish.
func (p *Process) drop(reason error) {
	if p.leave() {
		p.source.Close(reason)
	}
}

// Fault counts and logs something that went wrong with the process.
func (p *Process) Fault(err error) {
	p.service.faults.Add(1)
	p.noteFault(err.Error())
	p.log(slog.LevelWarn, "service failed", slog.String("error", err.Error()))
}

func (p *Process) noteFault(text string) {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	p.service.lastFault = text
}

func (p *Process) log(level slog.Level, message string, details ...slog.Attr) {
	if p.who.Replica != "" {
		details = append(details, slog.String("replica", p.who.Replica))
	}
	details = append(details, slog.Int("uid", p.who.User.UID), slog.Int("pid", p.who.User.PID))
	p.service.log.Print(level, message, slog.String("service", p.service.name), details...)
}

// tell says something in the hub's log and in the service's, unless it did so lately.
func (p *Process) tell(text string) {
	if p.notices.Print(slog.LevelWarn, text, slog.String("service", p.service.name)) {
		p.noteFault(text)
		p.source.Tell(text)
	}
}

func (p *Process) lock(deadline time.Time) bool {
	select {
	case p.calling <- struct{}{}:
		return true
	default:
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case p.calling <- struct{}{}:
		return true
	case <-timer.C:
		return false
	}
}

func (p *Process) unlock() { <-p.calling }

const (
	// silenceLimit is how long a process may leave a request unanswered before it is dropped.
	silenceLimit = time.Minute

	// Even when the agent's budget is used up, a quick process is waited for this long.
	// Any other gets a tenth of that, in case it has a reading at hand.
	shortestWait = 20 * time.Millisecond
)

// ask runs work, which calls the source, for a client that is waiting. What work
// writes may be read only if the result is nil, as otherwise it may still run.
func (p *Process) ask(call Call, work func(Call) error) error {
	now := time.Now()
	longest := call.Deadline.Sub(now)
	limit := p.pace.Limit(cmp.Or(call.Context, context.Background()), now, longest)
	if p.pace.Overruns() == 0 && limit.Sub(now) >= longest/2 {
		call.Deadline = limit
		return p.askAndWait(call, work)
	}
	if !p.lock(time.Time{}) {
		return p.failed(ErrLate)
	}
	wait := max(limit.Sub(now), shortestWait/10)
	if p.isQuick.Load() {
		wait = max(wait, shortestWait)
	}
	var err error
	done := make(chan struct{})
	go func() {
		err = p.timed(Call{Client: call.Client, Deadline: now.Add(silenceLimit)}, work)
		if close(done); errors.Is(err, ErrLate) {
			p.drop(fmt.Errorf("it did not answer for %v", silenceLimit))
		}
	}()
	if !refresh.Await(context.Background(), done, now.Add(wait)) {
		return p.failed(ErrLate)
	}
	return p.failed(err)
}

// askAndWait is ask that waits until the deadline even for a slow process.
func (p *Process) askAndWait(call Call, work func(Call) error) error {
	if !p.lock(call.Deadline) {
		return p.failed(ErrLate)
	}
	return p.failed(p.timed(call, work))
}

// timed runs work, and releases the lock that its caller took for that.
func (p *Process) timed(call Call, work func(Call) error) (err error) {
	defer p.unlock()
	defer func() {
		// Whatever a service sends, it must not end the hub.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	began := time.Now()
	err = work(call)
	took, longest := time.Since(began), p.table.longestWait()
	p.isQuick.Store(took < shortestWait/2)
	if p.pace.Record(took, longest, errors.Is(err, ErrLate)); p.pace.Overruns() == 1 {
		p.tell(fmt.Sprintf("the service takes over %v to answer, so clients will not wait for it until it is quicker", longest))
	}
	return err
}

// failed acts on the outcome of a request, and returns it.
func (p *Process) failed(err error) error {
	switch {
	case err == nil:
	case errors.Is(err, ErrGone):
		p.Leave()
	case errors.Is(err, ErrLimit):
		p.service.faults.Add(1)
		p.tell(err.Error())
	default:
		p.Fault(err)
	}
	return err
}

// sideBySide calls f for 0 to n-1 at once, and waits for them all.
func sideBySide(n int, f func(i int)) {
	if n == 1 {
		f(0)
		return
	}
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { f(i) })
	}
	calls.Wait()
}
