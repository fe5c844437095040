package services

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

const (
	// holdTotals is how long a total is still served after its process has stopped.
	// That bridges the restart of a replica, and the wait for a rare error to recur.
	holdTotals = 5 * time.Minute

	// keepTotals is how long a total outlasts its instance, as the instance's id does.
	keepTotals = 24 * time.Hour

	// maxTotalsBytes keeps a service's totals from taking the room of its instances.
	maxTotalsBytes = 64 << 20
)

// A run is one process of a service, known across its connections by when it began.
type run int64

// Totals add up a service's counters and histograms over its runs.
type totals struct {
	service *service
	quota   *quota.Quota

	mu        sync.Mutex // guards the fields below; taken after the table's lock
	counters  map[*metric]*counter
	runs      map[run]*runState // those that are connected
	changedAt time.Time         // when a run last stopped serving; zero if none has
	readOnly  bool              // the file is of a newer version, or cannot be read
}

type runState struct {
	serves  bool
	wasRead bool // all its counters have been read once, and none failed
}

func newTotals(s *service) *totals {
	return &totals{
		service: s, quota: s.quota.Child("the service "+s.name+", in its totals,", quota.Amount{quota.Bytes: maxTotalsBytes}),
		counters: map[*metric]*counter{}, runs: map[run]*runState{},
	}
}

// follow notes which of the processes are connected and serve. It needs the table's lock.
func (t *totals) follow(processes []*Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.runs
	t.runs = map[run]*runState{}
	for _, p := range processes {
		t.runs[p.run] = &runState{serves: p.serves, wasRead: before[p.run] != nil && before[p.run].wasRead}
	}
	for r, was := range before {
		if was.serves && !t.serves(r) {
			t.changedAt = time.Now()
		}
	}
	t.saveSoon()
}

func (t *totals) serves(r run) bool { return t.runs[r] != nil && t.runs[r].serves }

// isTotalled reports whether a binding's values are added to those of other runs.
func (b *binding) isTotalled() bool {
	if desc := b.metric.desc; b.histogram == nil {
		return desc.Sem == pcp.Counter && desc.Type <= pcp.TypeFloat64 && b.counting != pdu.Mirrored
	}
	return b.metric == b.histogram.bucket || b.metric == b.histogram.sum
}

// totalled returns those of metrics that the process counts. It needs the process's lock or the table's.
func (p *Process) totalled(metrics []*metric) (own []*metric) {
	for i := 0; p.view != nil && !p.isPushed() && i < len(metrics); i++ {
		if b := p.view.bindings[metrics[i]]; b != nil && b.isTotalled() {
			own = append(own, metrics[i])
		}
	}
	return own
}

// readTotals fetches all that the process counts, for the hub's own sake. It needs the process's lock.
func (p *Process) readTotals(call Call) error {
	if p.view == nil {
		return nil
	}
	j := &job{process: p, aside: true, metrics: p.totalled(slices.Collect(maps.Keys(p.view.bindings)))}
	if len(j.metrics) > 0 {
		if err := j.run(call); err != nil {
			return err
		}
	}
	t := p.service.totals
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.runs[p.run]; state != nil && !slices.ContainsFunc(j.parts, func(p part) bool { return p.code < 0 }) {
		state.wasRead = true
	}
	t.saveSoon()
	return nil
}

// readPredecessors reads the last counts of the processes that p is about to take over from.
func (p *Process) readPredecessors() {
	earlier := slices.DeleteFunc(slices.Clone(p.service.servingNow()), func(q *Process) bool {
		return q.who.Replica != p.who.Replica && q.who.Replica != "" && p.who.Replica != ""
	})
	call := Call{Deadline: p.table.Deadline()}
	sideBySide(len(earlier), func(i int) { _ = earlier[i].ask(call, earlier[i].readTotals) }) // What they last gave will do.
}

// HandOver takes the last counts of a process that is ending in good order, and then it leaves.
func (p *Process) HandOver() {
	_ = p.askAndWait(Call{Deadline: p.table.Deadline()}, p.readTotals) // A failure has been logged.
	p.Leave()
}

func (t *totals) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counters) == 0
}

// sweep forgets the totals of all metrics but those given, and of instances that have
// gone. One that holds nothing of an earlier run goes sooner.
func (t *totals) sweep(metrics []*metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saveSoon()
	before := t.counters
	t.counters = map[*metric]*counter{}
	for _, m := range metrics {
		if c := before[m]; c != nil {
			t.counters[m] = c
			t.sweepRows(c)
			delete(before, m)
		}
	}
	for _, c := range before {
		if c.quota.Close(); c.merged != nil {
			c.merged.cursor.Close()
		}
	}
}

func (t *totals) sweepRows(c *counter) {
	for key, row := range c.rows {
		age := time.Since(time.Unix(row.seen, 0))
		if c.metric.inDom == nil || key.bound != "" || age < holdTotals || age < keepTotals && (row.sum != row.last.value || !t.serves(row.last.run)) {
			continue
		}
		if entry, _ := c.metric.inDom.cache.ByID(key.instance); !entry.Active {
			delete(c.rows, key)
			c.quota.Release(quota.Amount{quota.Bytes: totalBytes})
		}
	}
}
