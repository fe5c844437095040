package collect

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A sharing divides the calls of a slow source among its clients. They share its
// readings if they may, and otherwise have their calls in rotation.
type sharing struct {
	latest atomic.Pointer[reading] // nil unless it is recent

	mu      sync.Mutex // guards the fields below, those of each asker, and each reading's outdated
	askedAt map[*Metric]time.Time
	askers  map[*client.Client]*asker

	personal atomic.Bool // the source asks who its client is, so a new client will need a call of its own
}

// An asker is a client that has lately fetched from a slow source.
type asker struct {
	at        time.Time
	selection Selection
	seen      time.Time // when the last reading that it was given had ended
	refused   time.Time // since when it has had no call of its own; zero if it has just had one
}

// share decides how each job of a slow source gets its values.
func (p *plan) share(c *client.Client, load guard.Load, log *ratelog.Log) {
	for i := range p.jobs {
		if j := &p.jobs[i]; load.Costly(p.batch.Took(i)) {
			s := &j.Outputs[0].metric.Source.sharing
			s.mu.Lock()
			s.plan(&p.batch, i, j, c, load, log)
			s.mu.Unlock()
		}
	}
}

// outdateReadings follows the calls, and keeps readings from standing in for later values.
func (p *plan) outdateReadings() {
	for i := range p.jobs {
		j := &p.jobs[i]
		switch s := &j.Outputs[0].metric.Source.sharing; {
		case j.shared != nil || s.latest.Load() == nil:
		case p.batch.Uneventful(): // The plan will now serve any client without coming here.
			s.latest.Store(nil)
		case p.batch.Err(i) == nil:
			s.outdate(p.client)
		}
	}
}

// plan may drop the i'th call of b, which is that of j, or have it make a reading.
func (s *sharing) plan(b *guard.Batch, i int, j *Job, c *client.Client, load guard.Load, log *ratelog.Log) {
	a, often := s.ask(c, j)
	took, yields := b.Took(i), often && load.Yields()
	cannotWait := !load.Affords(took) || yields && took >= guard.Noticeable
	if j.restricted || slices.ContainsFunc(j.Outputs, holdsEvents) {
		if !s.admit(a, often, cannotWait) {
			b.Skip(i)
		}
		return
	}
	if len(s.askers) == 1 && !load.Contended && load.Affords(2*took) {
		return // A lone client needs no copy of its values while it can afford the next call too.
	}
	j.shared = &sharedJob{sharing: s, client: c, asker: a}
	r, isNew := s.latest.Load(), false
	if r != nil && !r.outdated[c] && load.Recent(r.ended, r.took) && r.covers(j) {
		j.shared.recent, isNew = r, !r.ended.Equal(a.seen)
	}
	personal := c.Identified() || s.personal.Load()
	if isNew && load.Fresh(r.ended, r.took) || personal && !s.admit(a, often, cannotWait || load.Scarce && isNew) {
		b.Skip(i)
		return
	}
	j.shared.own = s.newReading(j, log)
	b.Replace(i, j.shared.own, !personal && (cannotWait || yields || load.Scarce && isNew))
}

// Each client has events of its own.
func holdsEvents(out Output) bool { return pdu.HoldsEvents(out.metric.Type) }

// ask records a job of c, and reports whether c has had another lately.
func (s *sharing) ask(c *client.Client, j *Job) (a *asker, often bool) {
	if s.askers == nil {
		s.askers, s.askedAt = map[*client.Client]*asker{}, map[*Metric]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(s.askers, func(_ *client.Client, a *asker) bool { return now.Sub(a.at) >= guard.Often })
	maps.DeleteFunc(s.askedAt, func(_ *Metric, at time.Time) bool { return now.Sub(at) >= guard.Often })
	if a, often = s.askers[c]; !often {
		a = new(asker)
		s.askers[c] = a
	}
	a.at, a.selection = now, j.Selection
	for i := range j.Outputs {
		s.askedAt[j.Outputs[i].metric] = now
	}
	return a, often
}

// admit reports whether a client gets a call that serves nobody else. It gets none that
// it cannot wait for. Of those that ask often, the one that was refused first is next.
func (s *sharing) admit(a *asker, often, cannotWait bool) bool {
	if a.refused.IsZero() {
		a.refused = a.at
	}
	for _, other := range s.askers {
		cannotWait = cannotWait || often && !other.refused.IsZero() && other.refused.Before(a.refused)
	}
	if !cannotWait {
		a.refused = time.Time{}
	}
	return !cannotWait
}

// newReading returns a reading of all that j and other clients have lately asked for.
func (s *sharing) newReading(j *Job, log *ratelog.Log) *reading {
	r := &reading{
		job:    Job{collector: j.collector, unsettled: new(atomic.Bool), Selection: j.Selection},
		source: j.Outputs[0].metric.Source, log: log, outdated: map[*client.Client]bool{},
	}
	for _, a := range s.askers {
		if !reflect.DeepEqual(a.selection, j.Selection) {
			r.job.Selection = Selection{}
		}
	}
	for _, m := range slices.SortedFunc(maps.Keys(s.askedAt), func(a, b *Metric) int { return a.Column - b.Column }) {
		if m.Allow == nil && !pdu.HoldsEvents(m.Type) {
			out := Output{Vector: new(pdu.Vector), Column: m.Column, metric: m}
			out.Vector.Reset(0, m.Type)
			r.job.Outputs = append(r.job.Outputs, out)
		}
	}
	return r
}

// keep makes r the latest reading for as long as it is recent.
func (s *sharing) keep(r *reading) {
	s.latest.Store(r)
	time.AfterFunc(guard.RecentFor(r.took), func() { s.latest.CompareAndSwap(r, nil) })
}

// outdate notes that c has had values of its own. The latest reading would take its counters back.
func (s *sharing) outdate(c *client.Client) {
	if r := s.latest.Load(); r != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.outdated[c] = true
	}
}
