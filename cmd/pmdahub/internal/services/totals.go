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
	opened  time.Time

	mu         sync.Mutex // guards the fields below; taken after the table's lock
	counters   map[pcp.PMID]*counter
	histograms map[string]*mergedHistogram // by name
	runs       map[run]*runState           // those that are connected
	changedAt  time.Time                   // when a run last stopped serving; zero if none has
	readOnly   bool                        // the file is of a newer version, or cannot be read
}

type runState struct {
	serves  bool
	wasRead bool // all its counters have been read once
}

func newTotals(s *service) *totals {
	return &totals{
		service: s, opened: time.Now(), quota: s.quota.Child("the service "+s.name+", in its totals,", quota.Amount{quota.Bytes: maxTotalsBytes}),
		counters: map[pcp.PMID]*counter{}, histograms: map[string]*mergedHistogram{}, runs: map[run]*runState{},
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
	// A run that has gone may connect again, above all while the hub stops and starts.
	// So its values stay until a newcomer finds that they take much room.
	mayTrim := len(t.runs) > len(before) && time.Since(t.opened) > firstSweep
	for _, c := range t.counters {
		if mayTrim && len(c.left) > maxLeft*len(c.rows) {
			maps.DeleteFunc(c.left, func(key runInstance, _ uint64) bool { return t.runs[key.run] == nil })
		}
	}
	t.saveSoon()
}

func (t *totals) serves(r run) bool { return t.runs[r] != nil && t.runs[r].serves }

// isTotalled reports whether a binding's values are added to those of other runs.
func (b *binding) isTotalled() bool {
	desc := b.metric.desc
	return desc.Sem == pcp.Counter && desc.Type <= pcp.TypeFloat64 && b.counting != pdu.Mirrored && b.histogram == ""
}

// readTotals fetches all that the process counts, for the hub's own sake. It needs the process's lock.
func (p *Process) readTotals(call Call) error {
	j := &job{process: p, aside: true}
	for m, b := range p.view.bindings {
		if b.isTotalled() {
			j.metrics = append(j.metrics, m)
		}
	}
	for _, h := range p.view.histograms {
		if h.bucket != nil && h.sum != nil {
			j.metrics = append(j.metrics, h.bucket, h.sum)
		}
	}
	if len(j.metrics) == 0 {
		return nil
	}
	return j.run(call)
}

// readPredecessors reads the last counts of the processes that p is about to take over from.
func (p *Process) readPredecessors() {
	earlier := slices.DeleteFunc(slices.Clone(p.service.servingNow()), func(q *Process) bool {
		return q.isPushed() || q.who.Replica != p.who.Replica && q.who.Replica != "" && p.who.Replica != ""
	})
	call := Call{Deadline: p.table.Deadline()}
	sideBySide(len(earlier), func(i int) { _ = earlier[i].ask(call, earlier[i].readTotals) }) // What they last gave will do.
}

// readFirstTotals reads a new process's counters before it has counted much, so that
// those of its own are seen to have fallen. It needs the process's lock.
func (p *Process) readFirstTotals(call Call) {
	t := p.service.totals
	if t.isEmpty() || p.isPushed() || p.readTotals(call) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.runs[p.run]; state != nil {
		state.wasRead = true
	}
	t.saveSoon()
}

// HandOver takes the last counts of a process that is ending in good order, and then it leaves.
func (p *Process) HandOver() {
	_ = p.askAndWait(Call{Deadline: p.table.Deadline()}, func(call Call) error { // A failure has been logged.
		if p.view == nil {
			return nil
		}
		return p.readTotals(call)
	})
	p.Leave()
}

func (t *totals) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counters)+len(t.histograms) == 0
}

// sweep forgets the totals of what has gone, or with all set every total.
func (t *totals) sweep(all bool) {
	t.service.table.mu.Lock()
	metrics := map[pcp.PMID]*metric{}
	for _, m := range t.service.metrics {
		metrics[m.desc.PMID] = m
	}
	t.service.table.mu.Unlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.saveSoon()
	for id, c := range t.counters {
		if m := metrics[id]; all || m == nil {
			c.quota.Close()
			delete(t.counters, id)
		} else if m.inDom != nil {
			t.sweepCounter(c, m.inDom)
		}
	}
	for name, h := range t.histograms {
		if h.fold(t, time.Now().Add(-time.Hour)); all || metrics[h.bucketID] == nil {
			h.close()
			delete(t.histograms, name)
		}
	}
}
