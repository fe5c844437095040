package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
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

// A form says how the points of a family are kept.
type form struct {
	kind    otel.Kind
	latest  bool // and not added up
	integer bool
}

// formOf leaves integer unset.
func formOf(m *wire.Metric, mirrors bool) (f form, _ error) {
	hasTemporality := m.Data != wire.Gauge && m.Data != wire.Summary
	switch {
	case len(m.Name) == 0 || max(len(m.Name), len(m.Unit)) > maxText:
		return f, errName
	case hasTemporality && m.Temporality != wire.Delta && m.Temporality != wire.Cumulative:
		return f, errTemporality
	case m.Data == wire.Gauge:
		return form{kind: otel.Gauge, latest: true}, nil
	case m.Data == wire.Sum && !m.Monotonic:
		return form{kind: otel.UpDown, latest: m.Temporality != wire.Delta}, nil
	case m.Data == wire.Sum:
		f.kind = otel.Counter
	case m.Data == wire.Summary:
		f.kind = otel.Summary
	default:
		f.kind = otel.Histogram
	}
	f.latest = mirrors && m.Temporality != wire.Delta
	return f, nil
}

// appendKey appends what tells the families of a service apart.
func (f form) appendKey(key, name, unit []byte) []byte {
	key = append(append(binary.AppendUvarint(key, uint64(len(name))), name...), unit...)
	if key = append(append(key, 0), f.kind...); f.latest {
		key = append(key, '.')
	}
	return key
}

// rows are the series of a family.
type rows interface {
	// take applies the current point.
	take(in *intake, f *family) error
	// serve writes each series of one of the family's metrics.
	serve(out *output, m *metric)
	// sweep removes what has gone, and returns the size of the rest.
	sweep(h horizon, q *quota.Quota) quota.Amount
	code(*totals.Codec)
}

// newRows takes whether an earlier hub served the family, and left no totals.
func (f form) newRows(interrupted bool) rows {
	switch {
	case f.kind == otel.Histogram || f.kind == otel.Summary:
		d := &distributions{mirrored: f.latest}
		d.runs.Interrupted = interrupted
		return d
	case f.latest && f.integer:
		return &latest[int64]{isCounter: f.kind == otel.Counter}
	case f.latest:
		return &latest[float64]{isCounter: f.kind == otel.Counter}
	case f.integer:
		return &sums[int64]{runs: totals.Runs[int64]{Interrupted: interrupted}}
	default:
		return &sums[float64]{runs: totals.Runs[float64]{Interrupted: interrupted}}
	}
}

// A family is one instrument of a service, whichever senders have it. The service's lock guards it.
type family struct {
	form
	stream otel.Stream // without points
	rows   rows
	quota  *quota.Quota
	size   quota.Amount // at the last sweep

	sender          uint64 // of its last point
	several, scopes bool   // more than one sender has it, or scope
	helpChange      totals.Time
	lastPoint       totals.Time
	warned          bool // of two writers

	metrics  []*metric // as last described
	points   int       // that it has taken
	declared bool
	refused  bool // by the table, so it has no rows
}

func (sv *service) takeMetric(in *intake, b *wire.Batch, m *wire.Metric, r *report) {
	f, err := sv.familyOf(in, b, m)
	if err != nil {
		r.reject(m.Len, m.Name, err)
		return
	}
	isNew, changed := f.lastPoint == 0, f.redescribe(in, b, m)
	a, parts, rejected := &in.arrival, f.stream.Parts, r.rejected
	f.several, f.sender = f.several || !isNew && f.sender != in.origin.Sender, in.origin.Sender
	a.Quota, a.Delta, a.Several, a.Overlap = f.quota, m.Temporality == wire.Delta, f.several && !f.latest, false
	for err := range m.Points(&in.point) {
		if a.Start, a.Time = in.point.Start, in.point.Time; err == nil {
			err = f.rows.take(in, f)
		}
		if err != nil {
			r.reject(1, m.Name, err)
		}
	}
	taken := m.Len - (r.rejected - rejected)
	switch {
	case isNew && taken == 0: // Bad points must not settle a name and its descriptor.
		f.quota.Close()
		return
	case isNew:
		sv.add(f)
	}
	f.points, r.taken = f.points+taken, r.taken || taken > 0
	f.lastPoint, sv.changed = a.Now, sv.changed || changed || parts != f.stream.Parts
	if id := in.origin.ChosenID; a.Overlap && !f.scopes && !f.warned && id() != nil {
		f.warned = true
		warning := fmt.Sprintf("two processes push %.200q with the service.instance.id %.200q; give each its own", m.Name, id())
		sv.process.Fault(errors.New(warning))
		sv.Tell(warning)
	}
}

// familyOf returns the family of a metric that has points, or a new one that the service does not yet have.
func (sv *service) familyOf(in *intake, b *wire.Batch, m *wire.Metric) (*family, error) {
	form, err := formOf(m, in.origin.Mirrors)
	if err != nil {
		return nil, err
	}
	in.key = form.appendKey(in.key[:0], m.Name, m.Unit)
	switch f := sv.families[string(in.key)]; {
	case f == nil:
	case f.refused:
		return nil, errNames
	case !f.integer || allWhole(m, &in.point):
		return f, nil
	default: // Clients know a descriptor that cannot hold a fraction, so the table gives a second name.
		sv.removeFamilies(func(other *family) bool { return other == f })
	}
	if len(sv.families) >= maxFamilies {
		return nil, errFamilies
	}
	scope := otel.Scope{Name: cut(b.ScopeName), Version: cut(b.ScopeVersion)}
	stream := otel.Stream{Name: string(m.Name), Unit: string(m.Unit), Kind: form.kind, Scope: scope}
	// Some SDKs send integers until a value has a fraction, so only those with types are taken at their word.
	served, wasServed := sv.servedType(&stream)
	if m.Data == wire.Gauge || m.Data == wire.Sum {
		stream.Integer = allWhole(m, &in.point) && (served == pcp.TypeInt64 || !wasServed && in.point.IsInt && in.origin.HasTypes())
	}
	f := sv.newFamily(stream, form.latest, wasServed)
	if err := f.quota.Take(f.ownSize()); err != nil {
		return nil, err
	}
	return f, nil
}

func cut(text []byte) string { return string(text[:min(len(text), maxText)]) }

func (sv *service) newFamily(stream otel.Stream, latest, interrupted bool) *family {
	f := &family{form: form{stream.Kind, latest, stream.Integer}, stream: stream, quota: sv.quota.Child(stream.Name, quota.Amount{})}
	f.rows = f.newRows(interrupted)
	return f
}

func (sv *service) add(f *family) {
	sv.families[string(f.appendKey(nil, []byte(f.stream.Name), []byte(f.stream.Unit)))] = f
	sv.order, sv.undeclared, sv.changed = append(sv.order, f), append(sv.undeclared, f), true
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

func (f *family) refuse() {
	f.refused, f.rows = true, f.newRows(false)
	f.sweep(horizon{})
}
