package services

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Profile returns the test of which instances of a domain the client wants, or
// nil for all. It may be called after the fetch has ended.
type Profile func(pcp.InDomID) (wants func(instance int32) bool)

// of returns the test for a domain, or nil. Either may be nil.
func (p Profile) of(d *inDom) func(instance int32) bool {
	if p == nil || d == nil {
		return nil
	}
	return p(d.id)
}

// A plan is one service's part in a fetch.
type plan struct {
	service    *service
	metrics    []*metric     // that its processes are asked for
	results    []*pdu.Vector // the client's, one for each of metrics
	histograms []*histogramRequest

	// answered has, for each of metrics, whether a process was willing to give it to this client.
	answered []bool
	isUp     bool // a process has replied
}

// A job is one process's part in a fetch. Until it has ended, it writes only to
// its own memory, so the fetch can go on without it.
type job struct {
	process *Process
	profile Profile
	plan    *plan
	metrics []*metric
	aside   bool // no client is waiting for the values

	parts []part // one for each of metrics, if err is nil
	err   error
}

// A part is what one process has for one metric.
type part struct {
	isBound   bool // the process has the metric
	code      pcp.Error
	values    *pdu.Vector // nil for none
	instances []int32
}

// Fetch fills in empty vectors, each of which names a metric. It asks processes side
// by side, and returns by the deadline. The vectors refer to the sources' memory.
func (t *Table) Fetch(call Call, vectors []*pdu.Vector, profile Profile) {
	plans, jobs, standbys := t.plan(vectors, profile)
	// A process that has been taken over from may still be at work. Its counts come first,
	// so that they are in the totals that the others give, and it must leave them time.
	brief := call
	brief.Deadline = call.Deadline.Add(-t.longestWait() * 5 / 6)
	sideBySide(len(standbys), func(i int) { _ = standbys[i].process.ask(brief, standbys[i].run) }) // A failure has been logged.
	for next := jobs; len(next) > 0; jobs = append(jobs, next...) {
		call.Alone = len(next) == 1
		sideBySide(len(next), func(i int) { next[i].err = next[i].process.ask(call, next[i].run) })
		next = t.successors(next, jobs)
	}
	for _, j := range jobs {
		j.deliver()
	}
	for _, p := range plans {
		p.deliverTotals(call, profile)
	}
	t.sparePmlogger(call, vectors)
}

func (t *Table) plan(vectors []*pdu.Vector, profile Profile) (plans []*plan, jobs, standbys []*job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range vectors {
		m := t.metric(v.PMID)
		if m == nil {
			v.Code = pcp.ErrPMID
			continue
		}
		if m.state != listed {
			m.used = time.Now()
		}
		s := m.service
		if s.planned == nil {
			s.planned = &plan{service: s}
			plans = append(plans, s.planned)
		}
		s.planned.add(m, v)
	}
	for _, plan := range plans {
		plan.service.planned, plan.answered = nil, make([]bool, len(plan.metrics))
		for _, p := range plan.service.processes {
			if p.serves {
				jobs = append(jobs, &job{process: p, profile: profile, plan: plan, metrics: plan.metrics})
			} else if totalled := p.totalled(plan.metrics); len(totalled) > 0 {
				standbys = append(standbys, &job{process: p, metrics: totalled})
			}
		}
	}
	return plans, jobs, standbys
}

// add asks for a metric, or for those that it is derived from. It needs the table's lock.
func (p *plan) add(m *metric, result *pdu.Vector) {
	for _, process := range p.service.serving {
		b := process.view.bindings[m]
		if b == nil || b.histogram == nil || b.histogram.bucket == nil || b.histogram.sum == nil {
			continue
		}
		h := *b.histogram
		i := slices.IndexFunc(p.histograms, func(r *histogramRequest) bool { return r.histogramMetrics == h })
		if i < 0 {
			i, p.histograms = len(p.histograms), append(p.histograms, &histogramRequest{histogramMetrics: h, place: len(p.metrics)})
			p.metrics, p.results = append(p.metrics, h.bucket, h.sum), append(p.results, new(pdu.Vector), new(pdu.Vector))
		}
		r := p.histograms[i]
		r.parts, r.results = append(r.parts, b.part), append(r.results, result)
		return
	}
	p.metrics, p.results = append(p.metrics, m), append(p.results, result)
}

// deliverTotals adds what the hub itself holds to the processes' values.
func (p *plan) deliverTotals(call Call, profile Profile) {
	for i, m := range p.metrics {
		if p.isUp && p.results[i].Code == 0 && m.desc.Sem == pcp.Counter {
			p.service.totals.appendHeld(m, p.results[i], p.answered[i], profile)
		}
	}
	for _, r := range p.histograms {
		if p.answered[r.place] {
			p.service.totals.answer(call, r, profile)
			continue
		}
		for _, result := range r.results {
			result.Code = p.results[r.place].Code
		}
	}
}

// successors returns jobs for the processes that serve in place of those that
// turned out to have gone, so that a client never sees the gap.
func (t *Table) successors(ended, all []*job) (next []*job) {
	for _, j := range ended {
		if !errors.Is(j.err, ErrGone) {
			continue
		}
		for _, p := range j.process.service.servingNow() {
			asked := func(other *job) bool {
				return other.process == p || other.process.service == p.service && !errors.Is(other.err, ErrGone) &&
					(other.process.who.Replica == p.who.Replica || p.who.Replica == "")
			}
			if !slices.ContainsFunc(all, asked) && !slices.ContainsFunc(next, asked) {
				next = append(next, &job{process: p, profile: j.profile, plan: j.plan, metrics: j.metrics})
			}
		}
	}
	return next
}

// deliver adds the job's values to the client's. An error shows only where no
// replica has values.
func (j *job) deliver() {
	if errors.Is(j.err, ErrGone) {
		return
	}
	j.plan.isUp = true
	for i, result := range j.plan.results {
		var p part
		if j.err != nil {
			p.code = codeOf(j.err)
		} else {
			p = j.parts[i]
		}
		j.plan.answered[i] = j.plan.answered[i] || p.isBound && p.code == 0
		if p.values != nil {
			result.Append(p.values, p.instances)
		} else if len(result.Instances) == 0 && result.Code == 0 {
			result.Code = p.code
		}
	}
}

func codeOf(err error) pcp.Error {
	if code, ok := errors.AsType[pcp.Error](err); ok && code < 0 {
		return code
	}
	return pcp.ErrGeneric
}

// run has the process's lock.
func (j *job) run(call Call) error {
	p, began := j.process, time.Now()
	defer func() {
		p.service.fetches.Add(1)
		p.service.fetchNanos.Add(uint64(time.Since(began)))
	}()
	if p.stale {
		if err := p.describe(call); err != nil {
			return err
		}
	}
	request := j.request()
	if len(request.PMIDs) == 0 {
		// The metrics may have returned, and only a description can say.
		if err := p.describe(call); err != nil {
			return err
		}
		request = j.request()
	}
	j.parts = make([]part, len(j.metrics))
	if len(request.PMIDs) == 0 {
		return nil
	}

	asked := p.view
	reply, err := p.source.Fetch(call, request)
	if err != nil {
		return err
	}
	if reply.LabelsChanged {
		p.table.opts.LabelsChanged()
	}
	// Descriptors may have changed, and the values must not go out under the old ones.
	if p.stale = reply.Changed; p.stale {
		if err := p.describe(call); err != nil {
			return err
		}
	}
	if len(reply.Vectors) != len(request.PMIDs) {
		return fmt.Errorf("%d vectors answer a fetch of %d metrics", len(reply.Vectors), len(request.PMIDs))
	}
	return j.read(call, asked, reply.Vectors, began)
}

func (j *job) request() Request {
	r := Request{PMIDs: make([]pcp.PMID, 0, len(j.metrics)), Aside: j.aside}
	for _, m := range j.metrics {
		if b := j.process.view.bindings[m]; b != nil {
			r.PMIDs = append(r.PMIDs, b.own.PMID)
			if j.process.isPushed() {
				r.cursors = append(r.cursors, b.mapping.pushedCursor())
			}
		} else {
			r.Missing = true
		}
	}
	if j.profile != nil {
		r.Skip = j.unwanted()
	}
	return r
}

// unwanted lists the known instances that the client's profile leaves out. Naming
// those that it wants instead would miss one that has yet to be listed.
func (j *job) unwanted() (skips []Skip) {
	mappings := map[pcp.InDomID]*mapping{} // nil where several share the process's domain
	for _, m := range j.metrics {
		if b := j.process.view.bindings[m]; b != nil && b.own.InDom != pcp.NullInDom {
			if f, seen := mappings[b.own.InDom]; !seen {
				mappings[b.own.InDom] = b.mapping
			} else if f != b.mapping {
				mappings[b.own.InDom] = nil
			}
		}
	}
	for _, f := range mappings {
		if f == nil || f.to == nil || f.listing == nil || f.isShared {
			continue
		}
		if wants := j.profile(f.to.id); wants != nil {
			skip := Skip{InDom: f.from}
			for i, id := range f.listing.ids {
				if id == leftOut || !wants(id) {
					skip.Instances = append(skip.Instances, f.listing.own[i])
				}
			}
			skips = append(skips, skip)
		}
	}
	return skips
}

// read turns the vectors, which answer a request made under the view asked, into parts.
func (j *job) read(call Call, asked *view, vectors []*pdu.Vector, began time.Time) error {
	p, size := j.process, 0
	for i, m := range j.metrics {
		b := asked.bindings[m]
		if b == nil {
			continue
		}
		v := vectors[0]
		vectors, size = vectors[1:], size+v.Size()
		if asked != p.view {
			now := p.view.bindings[m]
			if now == nil || now.own != b.own {
				continue
			}
			b = now
		}
		var err error
		switch j.parts[i], err = j.partOf(call, b, v, began); {
		case errors.Is(err, ErrGone), errors.Is(err, ErrLate):
			return err
		case err != nil:
			j.parts[i] = part{code: codeOf(err)}
			p.service.faults.Add(1)
			p.tell(fmt.Sprintf("%s%s fails: %v", p.service.prefix, b.name, err))
		}
		if j.parts[i].isBound = true; j.parts[i].values == nil || !b.isTotalled() {
			continue
		}
		if j.parts[i], err = p.service.totals.add(j, b, j.parts[i]); err != nil {
			p.tell(fmt.Sprintf("some counts will not outlast this process, as %v", err))
		}
	}
	p.service.replyBytes.Store(uint64(size))
	return nil
}
