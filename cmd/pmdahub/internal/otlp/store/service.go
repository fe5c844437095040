package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/resource"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

const (
	declareTimeout = 5 * time.Second
	manyMetrics    = 200
)

var (
	errNames    = errors.New("the hub has no room for its name")
	errShadowed = errors.New("a process that started later publishes the service, so pushed values are not served until it ends")
)

// A service is all that has been pushed under one name. It is a [services.Pushed].
type service struct {
	store           *Store
	name, component string // as the first sender spelled it, and as the hub does
	uid             int    // of the first sender
	process         *services.Process
	quota           *quota.Quota
	keepsGauges     bool

	admitted map[int]bool // by user; the store's lock guards it
	dropped  atomic.Bool  // by the table, so the next push makes a new service
	rejected atomic.Uint64
	notices  chan string // from the table, for the next reply

	// mu guards the fields below, and the families. The table's lock may be taken after it.
	mu       sync.Mutex
	senders  totals.Senders
	families map[string]*family // by their keys
	order    []*family          // of arrival
	lastPush totals.Time
	silent   bool // all senders had gone at the last sweep

	labels      pcp.Labels
	description uint64 // the hash of the attributes that labels has

	changed    bool      // since it was described
	resting    bool      // from being declared
	undeclared []*family // the table has yet to take or refuse them
	lastID     pcp.PMID
	metrics    map[pcp.PMID]*metric
	inDoms     map[pcp.InDomID]*metric // the first of each
}

func newService(st *Store, name, component string, user services.User) (_ *service, err error) {
	sv := &service{
		store: st, name: name, component: component, uid: user.UID, keepsGauges: slices.Contains(st.opts.KeepGauges, component),
		admitted: map[int]bool{}, notices: make(chan string, maxMessages), families: map[string]*family{},
		senders: totals.Senders{Horizon: st.started, Lifetime: st.opts.Lifetime}, lastPush: st.now(),
	}
	if sv.process, err = st.table.Join(services.Publisher{Name: name, Started: time.Now(), User: user}, sv); err != nil {
		return nil, err
	}
	sv.quota = sv.process.Quota()
	return sv, nil
}

// take applies a batch. It reports false if the service has gone.
func (sv *service) take(in *intake, b *wire.Batch, bad error) bool {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if sv.dropped.Load() {
		return false
	}
	r := in.reportOf(sv)
	if sv.lastPush = sv.store.now(); sv.silent {
		sv.silent = false
		sv.process.SetStarted(time.Now())
	}
	if bad == nil {
		bad = sv.hear(in, b)
	}
	for m := range b.Metrics() {
		switch {
		case bad != nil:
			r.reject(m.Len, m.Name, bad)
		case m.Len > 0 && (m.Temporality != wire.Delta || !in.push.Retry):
			sv.takeMetric(in, b, m, r)
		}
	}
	return true
}

// hear notes the sender of a batch, by the times of its first point.
func (sv *service) hear(in *intake, b *wire.Batch) error {
	in.serviceQuota, in.arrival = sv.quota, totals.Arrival{Now: sv.lastPush, Quota: sv.quota}
first:
	for m := range b.Metrics() {
		for range m.Points(&in.point) {
			in.arrival.Start, in.arrival.Time = in.point.Start, in.point.Time
			break first
		}
	}
	if err := sv.senders.Hear(in.origin.Sender, in.origin.Process, &in.arrival); err != nil {
		return err
	}
	return sv.relabel(in)
}

// relabel follows the newest sender, so that old and new ones which overlap do not change the labels to and fro.
func (sv *service) relabel(in *intake) (err error) {
	if !in.arrival.NewSender || in.origin.Description == sv.description {
		return nil
	}
	if in.attributes, err = in.origin.Append(in.attributes[:0], resource.Descriptive); err == nil {
		sv.labels, sv.description, sv.changed = otel.ResourceLabels(in.attributes), in.origin.Description, true
	}
	return err
}

// announce tells the table of new metrics and of rejected points, and completes the report.
func (sv *service) announce(r *report) {
	sv.declare(r)
	sv.count(r)
	if !sv.process.Serves() && r.taken {
		sv.process.Fault(errShadowed)
		sv.Tell(errShadowed.Error())
	}
	for {
		select {
		case notice := <-sv.notices:
			r.messages = append(r.messages, notice)
		default:
			return
		}
	}
}

func (sv *service) count(r *report) {
	sv.rejected.Add(uint64(r.rejected))
	for _, message := range r.messages {
		sv.process.Fault(errors.New(message))
	}
}

// declare has the table read any new description. If that fails, the next push or fetch has it
// try again. The cost grows with the service's names, so a large service then rests from it for a while.
func (sv *service) declare(r *report) {
	sv.mu.Lock()
	if sv.resting || !sv.changed && len(sv.undeclared) == 0 {
		sv.mu.Unlock()
		return
	}
	pending, began := slices.Clone(sv.undeclared), time.Now()
	sv.mu.Unlock()
	if err := sv.process.Refresh(began.Add(declareTimeout)); err == nil {
		sv.settle(pending, r)
	} else if sv.process.Serves() {
		sv.process.Fault(fmt.Errorf("its new metrics cannot be declared: %w", err))
	}
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if !sv.resting && len(sv.metrics) > manyMetrics {
		sv.resting = true
		time.AfterFunc(min(10*time.Since(began), time.Second), sv.declareLater)
	}
}

func (sv *service) declareLater() {
	sv.mu.Lock()
	sv.resting = false
	sv.mu.Unlock()
	var r report
	sv.declare(&r)
	sv.count(&r)
}

// settle rejects the points of the families that the table has left out.
func (sv *service) settle(pending []*family, r *report) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	for _, f := range pending {
		if len(f.metrics) > 0 && !f.declared && !slices.ContainsFunc(f.metrics, func(m *metric) bool { return sv.process.Has(m.id) }) {
			r.reject(f.points, []byte(f.stream.Name), errNames)
			f.refuse()
		}
		f.declared = true
	}
	sv.undeclared = slices.DeleteFunc(sv.undeclared, func(f *family) bool { return f.declared })
}

// A horizon has the times before which values are no longer served.
type horizon struct{ now, totals, gauges totals.Time }

func (sv *service) horizon() horizon {
	now := sv.store.now()
	h := horizon{now, now.Add(-sv.store.opts.Forget), now}
	if sv.keepsGauges {
		h.gauges = h.totals
	}
	return h
}

// sweep frees what has gone.
func (sv *service) sweep() {
	sv.mu.Lock()
	h := sv.horizon()
	sv.senders.Sweep(h.now, h.now.Add(-rememberRuns), sv.quota)
	living := sv.senders.Living(h.now)
	if living == 0 && !sv.silent {
		sv.silent = true
		sv.process.SetStarted(time.Time{}) // Any process that publishes the service may now serve it.
	}
	for _, f := range sv.order {
		f.sweep(h)
	}
	sv.removeFamilies(func(f *family) bool { return f.refused || f.lastPoint < h.totals && f.size[quota.Series] == 0 })
	gone, lastPush := living == 0 && sv.lastPush < h.totals, sv.lastPush
	if gone {
		sv.dropped.Store(true)
	}
	sv.mu.Unlock()
	if gone {
		sv.process.LeaveSince(time.Unix(0, int64(lastPush)))
		sv.store.remove(sv)
	} else {
		sv.declareLater()
	}
}

func (sv *service) removeFamilies(doomed func(*family) bool) {
	before := len(sv.families)
	maps.DeleteFunc(sv.families, func(_ string, f *family) bool { return doomed(f) })
	if len(sv.families) == before {
		return
	}
	sv.order = slices.DeleteFunc(sv.order, func(f *family) bool {
		if !doomed(f) {
			return false
		}
		sv.changed = sv.changed || !f.refused
		f.refuse()
		f.quota.Close()
		return true
	})
}
