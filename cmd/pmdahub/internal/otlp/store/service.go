package store

import (
	"errors"
	"fmt"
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
	errShadowed = errors.New("a process publishes the service, so pushed values are not served until it ends")
)

// A service is all that has been pushed under one name. It is a [services.Pushed].
type service struct {
	store           *Store
	name, component string // as the first sender spelled it, and as the hub does
	uid             int    // of the first sender
	process         *services.Process
	quota           *quota.Quota
	keepsGauges     bool

	changed atomic.Bool // since it was described
	resting atomic.Bool // from being declared
	notices chan string // for the next reply

	// mu guards the fields below, and the families. The table's lock may be taken after it.
	mu       sync.Mutex
	senders  totals.Senders
	families map[instrument]*family
	added    int // families
	lastPush totals.Time
	rejected uint64 // points
	leftOut  int    // those whose names the table has refused, and that no reply has counted

	labels      pcp.Labels
	description uint64 // the hash of the attributes that labels has

	lastID  pcp.PMID
	metrics map[pcp.PMID]*metric
	inDoms  map[pcp.InDomID]*metric // the first of each
}

func newService(st *Store, name, component string, user services.User) (_ *service, err error) {
	sv := &service{
		store: st, name: name, component: component, uid: user.UID, notices: make(chan string, maxMessages), families: map[instrument]*family{},
		senders: totals.Senders{Horizon: st.started, Lifetime: st.opts.Lifetime}, lastPush: st.now(),
	}
	// A client of StatsD sets a gauge once, and it stands until it is set again.
	sv.keepsGauges = component == "statsd" || slices.Contains(st.opts.KeepGauges, component)
	// Without a start, it gives way to any process that publishes the service.
	if sv.process, err = st.table.Join(services.Publisher{Name: name, User: user}, sv); err != nil {
		return nil, err
	}
	sv.quota = sv.process.Quota()
	return sv, nil
}

// take applies a batch, or rejects its points if its origin is bad.
func (sv *service) take(in *intake, b *wire.Batch, bad error) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if _, reached := in.services[sv]; !reached {
		in.services[sv] = nil
	}
	in.service, sv.lastPush = sv, sv.store.now()
	if bad == nil {
		bad = sv.hear(in, b)
	}
	for m := range b.Metrics() {
		switch {
		case bad != nil:
			in.reject(m.Len, m.Name, bad)
		case m.Len > 0 && (m.Temporality != wire.Delta || !in.push.Retry):
			sv.takeMetric(in, b, m)
		}
	}
}

// hear notes the sender of a batch, by the times of its first point.
func (sv *service) hear(in *intake, b *wire.Batch) error {
	in.arrival = totals.Arrival{Now: sv.lastPush, Quota: sv.quota}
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
		sv.labels, sv.description = otel.ResourceLabels(in.attributes), in.origin.Description
		sv.changed.Store(true)
	}
	return err
}

// announce tells the table of new metrics, and the sender of what the table had to say.
func (sv *service) announce(in *intake) {
	if sv.declare(); sv.process.IsShadowed() {
		sv.warn(errShadowed)
	}
	sv.mu.Lock()
	defer sv.mu.Unlock()
	in.outcome.Rejected, sv.leftOut = in.outcome.Rejected+sv.leftOut, 0
	for len(sv.notices) > 0 {
		in.say(<-sv.notices)
	}
}

// warn tells both the operator and the sender.
func (sv *service) warn(err error) {
	sv.process.Fault(err)
	sv.Tell(err.Error())
}

// declare has the table read any new description. The cost grows with the
// service's names, so a large service then rests from it for a while.
func (sv *service) declare() {
	if !sv.changed.Load() || sv.resting.Load() {
		return
	}
	began := time.Now()
	if err := sv.process.Refresh(began.Add(declareTimeout)); err != nil && !errors.Is(err, pcp.ErrAgain) {
		sv.process.Fault(fmt.Errorf("its new metrics cannot be declared: %w", err))
	}
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if len(sv.metrics) > manyMetrics && !sv.resting.Swap(true) {
		time.AfterFunc(min(10*time.Since(began), time.Second), func() {
			sv.resting.Store(false)
			sv.declare()
		})
	}
}

// Declared implements [services.Pushed]. It rejects the points of the families that the table has left out.
func (sv *service) Declared(has func(pcp.PMID) bool) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	for _, f := range sv.families {
		if len(f.metrics) > 0 && !f.refused && !slices.ContainsFunc(f.metrics, func(m *metric) bool { return has(m.id) }) {
			sv.rejected, sv.leftOut = sv.rejected+uint64(f.points), sv.leftOut+f.points
			sv.warn(fmt.Errorf("metric %.200q: %w", f.name, errNames))
			f.refuse()
		}
	}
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
	for _, f := range sv.families {
		if f.sweep(h); f.refused || f.lastPoint < h.totals && f.size[quota.Series] == 0 {
			sv.remove(f)
		}
	}
	gone, lastPush := sv.senders.Living(h.now) == 0 && sv.lastPush < h.totals, sv.lastPush
	sv.mu.Unlock()
	if gone {
		sv.store.remove(sv)
		sv.process.LeaveSince(time.Unix(0, int64(lastPush)))
	} else {
		sv.declare()
	}
}
