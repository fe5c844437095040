package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/resource"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
)

var (
	errNames    = errors.New("the hub has no room for its name")
	errShadowed = errors.New("a process publishes the service, so pushed values are not served until it ends")
)

// A service is all that has been pushed under one name. It is the [services.Receiver] of its set.
type service struct {
	store           *Store
	name, component string // as the first sender spelled it, and as the hub does
	uid             int    // of the first sender
	set             *engine.Set
	process         *services.Pushed
	quota           *quota.Quota
	keepsGauges     bool
	notices         chan string // for the next reply

	// An update of the set guards the fields below, and the families. The table's lock may be taken during one.
	senders     totals.Senders
	families    map[instrument]*family
	added       int     // families
	lender      *family // the last to have made a text for a series; nil at first
	lastPush    totals.Time
	rejected    uint64 // points
	leftOut     int    // those whose names the table has refused, and that no reply has counted
	description uint64 // the hash of the attributes in its labels
}

// newService returns one that has yet to join the table.
func newService(st *Store, name, component string, uid int) *service {
	sv := &service{
		store: st, name: name, component: component, uid: uid, set: engine.NewSet(component, quota.Amount{}),
		notices: make(chan string, maxMessages), families: map[instrument]*family{},
		senders: totals.Senders{Horizon: st.started, Lifetime: st.opts.Lifetime}, lastPush: st.now(),
	}
	sv.set.TakeUpdates(0)
	// A client of StatsD sets a gauge once, and it stands until it is set again.
	sv.keepsGauges = component == "statsd" || slices.Contains(st.opts.KeepGauges, component)
	return sv
}

// join names no start, so the service gives way to any process that publishes it.
func (sv *service) join(user services.User) (err error) {
	defer sv.set.Update().Done() // The table may ask for a report at once.
	if sv.process, err = sv.store.table.JoinPushed(services.Publisher{Name: sv.name, User: user}, sv.set, sv); err == nil {
		sv.quota = sv.process.Quota()
	}
	return err
}

// take applies a batch, or rejects its points if its origin is bad.
func (sv *service) take(in *intake, b *wire.Batch, bad error) {
	w := sv.set.Update()
	defer w.Done()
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
			sv.takeMetric(w, in, b, m)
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
		sv.process.SetLabels(otel.ResourceLabels(in.attributes))
		sv.description = in.origin.Description
	}
	return err
}

// announce tells the table of new metrics, and the sender of what the table had to say.
func (sv *service) announce(in *intake) {
	if sv.process.Sync(); sv.process.IsShadowed() {
		sv.warn(errShadowed)
	}
	defer sv.set.Update().Done()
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

// Declared implements [services.Receiver]. It rejects the points of the families that the table has left out.
func (sv *service) Declared(taken map[engine.Identity]bool) {
	w := sv.set.Update()
	defer w.Done()
	mayBeServed := func(m *engine.Metric) bool {
		is, described := taken[m.Identity()]
		return is || !described
	}
	for _, f := range sv.families {
		if !f.refused && !slices.ContainsFunc(f.metrics, mayBeServed) {
			sv.rejected, sv.leftOut = sv.rejected+uint64(f.points), sv.leftOut+f.points
			sv.warn(fmt.Errorf("metric %.200q: %w", f.name, errNames))
			f.refuse(w)
		}
	}
}

// Report implements [services.Receiver].
func (sv *service) Report(status *services.Status) {
	defer sv.set.Update().Done()
	status.LastPush, status.RejectedPoints = time.Unix(0, int64(sv.lastPush)), sv.rejected
	status.Connections--
	if status.Replicas > 0 && !sv.process.IsShadowed() {
		status.Replicas, status.Instances = sv.senders.Living(sv.store.now()), sv.quota.Held()[quota.Series]
		if status.Connections += status.Replicas; status.Replicas == 0 {
			status.Labels = nil
		}
	}
}

// Tell implements [services.Receiver]. The reply to the next push passes the text on.
func (sv *service) Tell(text string) {
	select {
	case sv.notices <- text:
	default:
	}
}

// Close implements [services.Receiver]. The next push joins the table again.
func (sv *service) Close(error) { sv.store.remove(sv) }

// A horizon has the times before which values are no longer served.
type horizon struct{ now, totals, gauges totals.Time }

func (sv *service) horizon(at time.Time) horizon {
	now := sv.store.at(at)
	h := horizon{now, now.Add(-sv.store.opts.Forget), now}
	if sv.keepsGauges {
		h.gauges = h.totals
	}
	return h
}

// sweep frees what has gone.
func (sv *service) sweep() {
	w := sv.set.Update()
	h := sv.horizon(time.Now())
	sv.senders.Sweep(h.now, h.now.Add(-rememberRuns), sv.quota)
	for _, f := range sv.families {
		if f.sweep(h); f.refused || f.lastPoint < h.totals && f.size[quota.Series] == 0 {
			sv.remove(w, f)
		}
	}
	gone, lastPush := sv.senders.Living(h.now) == 0 && sv.lastPush < h.totals, sv.lastPush
	w.Done()
	if gone {
		sv.store.remove(sv)
		sv.process.LeaveSince(time.Unix(0, int64(lastPush)))
	} else {
		sv.process.Sync()
	}
}
