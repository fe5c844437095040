package collect

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// askedFor is how long what one client has asked of a slow source is also collected
// for the others.
const askedFor = 2 * time.Second

// A sharing lets the clients of a slow source share its readings.
type sharing struct {
	mu      sync.Mutex // guards the fields below, and the clients of each reading
	latest  *reading   // nil unless it is recent
	askedAt map[*Metric]time.Time

	// These are of the last fetch.
	client    *client.Client
	selection Selection
	at        time.Time

	// These say when two fetches in a row last differed.
	clientsDiffered, selectionsDiffered time.Time
}

// A reading is one call of a collector, into memory of its own. It is a guard.Task,
// and does not change once that has run.
type reading struct {
	job     Job
	source  *Source
	log     *ratelog.Log
	ended   time.Time
	took    time.Duration
	clients map[*client.Client]bool // that have been given it
	given   func(*client.Client)    // see Source.KeepRows; may be nil
}

// A sharedJob is a job whose values come from a reading.
type sharedJob struct {
	client *client.Client
	own    *reading // nil unless the collector is called
	recent *reading // stands in if own is not ready; may be nil
}

// share has the jobs of slow sources take their values from readings.
func (p *plan) share(c *client.Client, load guard.Load, log *ratelog.Log) {
	for i := range p.jobs {
		j, took := &p.jobs[i], p.batch.Took(i)
		if !load.Costly(took) || j.restricted || slices.ContainsFunc(j.Outputs, holdsEvents) {
			continue
		}
		source := j.Outputs[0].metric.Source
		source.sharing.CompareAndSwap(nil, &sharing{askedAt: map[*Metric]time.Time{}})
		s := source.sharing.Load()
		yields := !c.Identified() && load.Yields(s.lastAskedBy(c))
		crowded, recent, isNew := s.ask(c, j, load)
		if !crowded && !load.Contended && load.Affords(2*took) {
			continue // A lone client needs no copy of its values while it can afford the next call too.
		}
		if j.shared = (&sharedJob{client: c, recent: recent}); isNew && load.Fresh(recent.ended, recent.took) {
			p.batch.Skip(i)
			continue
		}
		j.shared.own = s.newReading(j, log)
		p.batch.Replace(i, j.shared.own, yields || !load.Affords(took) || load.Scarce && isNew)
	}
}

// Each client has events of its own.
func holdsEvents(out Output) bool { return pdu.HoldsEvents(out.metric.Type) }

// lastAskedBy returns the time of the last fetch if that was by c, or else zero.
func (s *sharing) lastAskedBy(c *client.Client) (at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == c {
		at = s.at
	}
	return at
}

// ask records a job of c. It reports whether other clients have lately asked too, and
// returns the reading that could serve j, if there is one, and whether c has yet to see it.
func (s *sharing) ask(c *client.Client, j *Job, load guard.Load) (crowded bool, recent *reading, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.client != c {
		s.clientsDiffered = s.at
	}
	if !reflect.DeepEqual(s.selection, j.Selection) {
		s.selectionsDiffered = s.at
	}
	s.client, s.selection, s.at = c, j.Selection, now
	for i := range j.Outputs {
		s.askedAt[j.Outputs[i].metric] = now
	}
	crowded = now.Sub(s.clientsDiffered) < askedFor
	if r := s.latest; r != nil && load.Recent(r.ended, r.took) && r.covers(j) {
		return crowded, r, !r.clients[c]
	}
	return crowded, nil, false
}

// newReading returns a reading of all that j and other clients have lately asked for.
func (s *sharing) newReading(j *Job, log *ratelog.Log) *reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &reading{job: Job{collector: j.collector}, source: j.Outputs[0].metric.Source, log: log, clients: map[*client.Client]bool{}}
	if s.at.Sub(s.selectionsDiffered) >= askedFor {
		r.job.Selection = j.Selection
	}
	maps.DeleteFunc(s.askedAt, func(_ *Metric, at time.Time) bool { return s.at.Sub(at) >= askedFor })
	for _, m := range slices.SortedFunc(maps.Keys(s.askedAt), func(a, b *Metric) int { return a.Column - b.Column }) {
		out := Output{Vector: new(pdu.Vector), Column: m.Column, metric: m}
		out.Vector.Reset(0, m.Type)
		r.job.Outputs = append(r.job.Outputs, out)
	}
	return r
}

// Run implements guard.Task.
func (r *reading) Run(ctx context.Context) error {
	began, c := time.Now(), client.From(ctx)
	if err := r.job.Run(ctx); err != nil {
		r.source.sharing.Load().replace(nil)
		return err
	}
	for _, out := range r.job.Outputs {
		if out.fault != nil {
			out.Vector.Code = answer.Code(out.fault)
			r.log.Warn("metric failed", slog.String("metric", out.metric.Name), out.fault)
		}
	}
	if c.Identified() {
		return nil // The values may be for this client alone.
	}
	r.ended = time.Now()
	if r.took = r.ended.Sub(began); r.source.KeepRows != nil {
		r.given = r.source.KeepRows()
	}
	s := r.source.sharing.Load()
	s.replace(r)
	time.AfterFunc(guard.RecentFor(r.took), func() { s.forget(r) })
	return nil
}

func (s *sharing) replace(r *reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = r
}

func (s *sharing) forget(r *reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == r {
		s.latest = nil
	}
}

// vector returns the values of m, or nil if r has not read them.
func (r *reading) vector(m *Metric) *pdu.Vector {
	i, found := slices.BinarySearchFunc(r.job.Outputs, m.Column, func(out Output, column int) int { return out.Column - column })
	if !found {
		return nil
	}
	return r.job.Outputs[i].Vector
}

func (r *reading) covers(j *Job) bool {
	return (r.job.Selection == Selection{} || reflect.DeepEqual(r.job.Selection, j.Selection)) &&
		!slices.ContainsFunc(j.Outputs, func(out Output) bool { return r.vector(out.metric) == nil })
}

// settleShared gives the metrics of j their outcome, after a call that ended with err.
func (j *Job) settleShared(values []Values, err error) {
	r, c := j.shared.own, j.shared.client
	if err == guard.ErrLate && j.shared.recent != nil { //nolint:errorlint // only the guard's own verdict counts
		if r, err = j.shared.recent, nil; r.given != nil {
			r.given(c)
		}
	}
	j.shared = nil
	for _, out := range j.Outputs {
		v := &values[out.index]
		v.Clear()
		if v.Fail(err); err == nil {
			v.vector = selected(r.vector(out.metric), out.metric, j.Selection)
			v.vector.PMID = v.id
		}
	}
	if err == nil {
		s := r.source.sharing.Load()
		s.mu.Lock()
		defer s.mu.Unlock()
		r.clients[c] = true
	}
}

// selected returns those of all the values of m that a client has selected.
func selected(all *pdu.Vector, m *Metric, selection Selection) *pdu.Vector {
	v := new(pdu.Vector)
	v.Reset(0, m.Type)
	if v.Code = all.Code; v.Code < 0 {
		return v
	}
	if selection == (Selection{}) {
		v.Append(all, all.Instances)
		return v
	}
	// Neither call can fail on values that a vector has taken once.
	samples, _ := all.Samples(m.Type)
	for _, sample := range samples {
		if selection.Includes(sample.Instance) {
			_ = v.AddValue(sample.Value)
			v.Instances = append(v.Instances, sample.Instance)
		}
	}
	return v
}
