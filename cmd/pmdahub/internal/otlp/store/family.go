package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

const (
	maxText     = 1024   // bytes in the name of an instrument, its unit, or the name or version of its scope
	maxFamilies = 10_000 // of one service
	familyBytes = 2000

	// rememberRuns is how long a silent run is told from a new one, if there are not many.
	rememberRuns = 48 * time.Hour
	// helpChanges is the least time between changes of a description, as senders may disagree.
	helpChanges = time.Minute
)

var (
	errTemporality = errors.New("the aggregation temporality is neither delta nor cumulative")
	errName        = fmt.Errorf("the name is empty, or it or the unit is over %d bytes", maxText)
	errFamilies    = fmt.Errorf("the service has reached its limit of %d instruments", maxFamilies)
)

// An instrument is what tells the families of a service apart.
type instrument struct {
	name, unit string
	kind       otel.Kind
	latest     bool // its points are not added up
}

// kindOf takes whether the metric's cumulative values are those of a server.
func kindOf(m *wire.Metric, mirrors bool) (kind otel.Kind, latest bool, _ error) {
	isDelta := m.Temporality == wire.Delta
	switch {
	case len(m.Name) == 0 || max(len(m.Name), len(m.Unit)) > maxText:
		return "", false, errName
	case m.Data == wire.Gauge:
		return otel.Gauge, true, nil
	case m.Data == wire.Summary:
		return otel.Summary, mirrors, nil
	case !isDelta && m.Temporality != wire.Cumulative:
		return "", false, errTemporality
	case m.Data != wire.Sum:
		return otel.Histogram, mirrors && !isDelta, nil
	case m.Monotonic:
		return otel.Counter, mirrors && !isDelta, nil
	}
	return otel.UpDown, !isDelta, nil
}

// rows are the series of a family.
type rows interface {
	// take applies the current point.
	take(in *intake, f *family) error
	// each visits the samples of the family's metric with that suffix.
	each(suffix string, h horizon, visit func(engine.Sample))
	// sweep removes what has gone, and returns the size of the rest.
	sweep(h horizon, q *quota.Quota) quota.Amount
	code(*totals.Codec)
	// Shrink and TextOf are those of the family's index.
	Shrink()
	TextOf(key []byte) packed.Text
}

// newRows takes whether an earlier hub served the family, and left no totals.
func (f *family) newRows(interrupted bool) rows {
	switch {
	case f.kind == otel.Histogram || f.kind == otel.Summary:
		d := &distributions{mirrored: f.latest}
		d.runs.Interrupted = interrupted
		return d
	case f.latest && f.stream.Integer:
		return &latest[int64]{isCounter: f.kind == otel.Counter}
	case f.latest:
		return &latest[float64]{isCounter: f.kind == otel.Counter}
	case f.stream.Integer:
		return &sums[int64]{runs: totals.Runs[int64]{Interrupted: interrupted}}
	default:
		return &sums[float64]{runs: totals.Runs[float64]{Interrupted: interrupted}}
	}
}

// A family is one instrument of a service, whichever senders have it. It is the
// [engine.Computed] of its metrics.
type family struct {
	instrument
	service *service
	stream  otel.Stream // without points
	rows    rows
	quota   *quota.Quota
	size    quota.Amount // at the last sweep

	sender          uint64 // of its last point
	several, scopes bool   // more than one sender has it, or scope
	helpChange      totals.Time
	lastPoint       totals.Time
	warned          bool // of two writers

	serial  int    // in the order of arrival
	variant string // tells it from a family that differs only in latest, if there was one
	metrics []*engine.Metric
	points  int  // that it has taken
	refused bool // by the table, so it has no rows
}

func (sv *service) takeMetric(w *engine.Writer, in *intake, b *wire.Batch, m *wire.Metric) {
	f, err := sv.familyOf(w, in, b, m)
	if err != nil {
		in.reject(m.Len, m.Name, err)
		return
	}
	isNew, changed := f.lastPoint == 0, f.redescribe(in, b, m)
	a, parts, rejected := &in.arrival, f.stream.Parts, in.outcome.Rejected
	f.several, f.sender = f.several || !isNew && f.sender != in.origin.Sender, in.origin.Sender
	a.Quota, a.Delta, a.Several, a.Overlap = f.quota, m.Temporality == wire.Delta, f.several && !f.latest, false
	for err := range m.Points(&in.point) {
		if a.Start, a.Time = in.point.Start, in.point.Time; err == nil {
			err = f.rows.take(in, f)
		}
		if err != nil {
			in.reject(1, m.Name, err)
		}
	}
	if f.rows.Shrink(); in.madeText {
		sv.lender, in.madeText = f, false
	}
	taken := m.Len - (in.outcome.Rejected - rejected)
	switch {
	case isNew && taken == 0: // Bad points must not settle a name and its descriptor.
		f.quota.Close()
		return
	case isNew:
		sv.add(f)
	}
	if f.points, f.lastPoint = f.points+taken, a.Now; isNew || changed || parts != f.stream.Parts {
		f.declare(w)
	}
	if a.Overlap && !f.scopes && !f.warned {
		id := in.origin.ChosenID()
		if f.warned = id != nil || in.origin.Mirrors; id != nil {
			sv.warn(fmt.Errorf("two processes push %.200q with the service.instance.id %.200q; give each its own", m.Name, id))
		} else if f.warned {
			sv.warn(fmt.Errorf("two receivers push %.200q under one resource, so each has a new instance whenever it starts; "+
				"enable a resource attribute that names each server, such as server.address", m.Name))
		}
	}
}

// familyOf returns the family of a metric that has points, or a new one that the service does not yet have.
func (sv *service) familyOf(w *engine.Writer, in *intake, b *wire.Batch, m *wire.Metric) (*family, error) {
	kind, latest, err := kindOf(m, in.origin.Mirrors)
	if err != nil {
		return nil, err
	}
	switch f := sv.families[instrument{string(m.Name), string(m.Unit), kind, latest}]; {
	case f == nil:
	case f.refused:
		return nil, errNames
	case !f.stream.Integer || allWhole(m, &in.point):
		return f, nil
	default: // Clients know a descriptor that cannot hold a fraction, so the table gives a second name.
		sv.remove(w, f)
	}
	if len(sv.families) >= maxFamilies {
		return nil, errFamilies
	}
	scope := otel.Scope{Name: cut(b.ScopeName), Version: cut(b.ScopeVersion)}
	stream := otel.Stream{Name: string(m.Name), Unit: string(m.Unit), Kind: kind, Scope: scope}
	// Some SDKs send integers until a value has a fraction, so only those with types are taken at their word.
	served, wasServed := sv.servedType(&stream)
	if m.Data == wire.Gauge || m.Data == wire.Sum {
		stream.Integer = allWhole(m, &in.point) && (served == pcp.TypeInt64 || !wasServed && in.point.IsInt && in.origin.HasTypes())
	}
	f := sv.newFamily(stream, latest, wasServed)
	if err := f.quota.Take(f.ownSize()); err != nil {
		return nil, err
	}
	return f, nil
}

func cut(text []byte) string { return string(text[:min(len(text), maxText)]) }

func (sv *service) newFamily(stream otel.Stream, latest, interrupted bool) *family {
	f := &family{
		instrument: instrument{stream.Name, stream.Unit, stream.Kind, latest}, service: sv, stream: stream,
		quota: sv.quota.Child(stream.Name, quota.Amount{}),
	}
	f.rows = f.newRows(interrupted)
	return f
}

func (sv *service) add(f *family) {
	sv.added++
	f.serial, sv.families[f.instrument] = sv.added, f
	twin := f.instrument
	if twin.latest = !f.latest; sv.families[twin] != nil {
		f.variant = fmt.Sprint(" latest=", f.latest)
	}
}

func (sv *service) remove(w *engine.Writer, f *family) {
	f.refuse(w)
	f.quota.Close()
	delete(sv.families, f.instrument)
}

func (sv *service) inOrder() []*family {
	return slices.SortedFunc(maps.Values(sv.families), func(a, b *family) int { return a.serial - b.serial })
}

// redescribe takes a new description, or a new version of the family's scope.
func (f *family) redescribe(in *intake, b *wire.Batch, m *wire.Metric) (changed bool) {
	s, now := &f.stream, in.arrival.Now
	if len(m.Description) > 0 && s.Description != string(m.Description) && now > f.helpChange.Add(helpChanges) {
		help := labelset.CutHelp(string(m.Description))
		s.Description, f.helpChange, changed = help, now, help != s.Description
	}
	if !in.arrival.NewSender {
		return changed
	}
	if cut(b.ScopeName) != s.Scope.Name {
		f.scopes = true
	} else if version := cut(b.ScopeVersion); version != s.Scope.Version {
		s.Scope.Version, changed = version, true
	}
	return changed
}

func (f *family) ownSize() quota.Amount {
	return quota.Amount{quota.Bytes: familyBytes + 2*len(f.stream.Name) + len(f.stream.Description)}
}

// sweep also corrects the quota, from which rows only take.
func (f *family) sweep(h horizon) {
	f.size = plus(f.ownSize(), f.rows.sweep(h, f.quota))
	f.quota.Release(f.quota.Held())
	f.quota.Force(f.size)
}

func (f *family) refuse(w *engine.Writer) {
	for _, m := range f.metrics {
		w.Remove(m)
	}
	f.refused, f.metrics, f.rows = true, nil, f.newRows(false)
	f.sweep(horizon{})
}
