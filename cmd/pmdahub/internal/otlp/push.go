package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
	"github.com/pmdago/pmda/pcp"
)

// unknownService is OpenTelemetry's name for a service that gives none.
const unknownService = "unknown_service"

var (
	errTemporality = errors.New("the aggregation temporality is neither delta nor cumulative")
	errName        = fmt.Errorf("the name is empty, or it or the unit is over %d bytes", maxText)
)

// A push is what a request has from one resource.
type push struct {
	resource resource
	batches  []batch
	arrived  time.Time
	conn     *connection

	// first is the earliest start of a point, and last is the latest time of one.
	// Like all times from a sender, they are nanoseconds by its clock, or 0.
	first, last uint64
}

// A resource is the process that metrics are about.
type resource struct {
	service, instanceID string
	key                 string // differs if any attribute does
	labels              pcp.Labels
}

// A batch is the points of one stream in a push.
type batch struct {
	id     streamID
	scope  otel.Scope
	delta  bool
	points []point // not empty
}

// A streamID tells apart the streams of one sender.
type streamID struct {
	name, description, unit string
	kind                    otel.Kind
	scope                   string // the scope's key
}

// A point is a data point of any kind.
type point interface {
	GetAttributes() []*commonpb.KeyValue
	GetStartTimeUnixNano() uint64
	GetTimeUnixNano() uint64
	GetFlags() uint32
}

// An outcome is what a sender is told of a request that was not refused whole.
type outcome struct {
	rejected int
	reason   error    // for the first rejected point
	warnings []string // from the table of services
}

func (o *outcome) reject(points int, metric string, err error) {
	if o.rejected += points; o.reason == nil && points > 0 {
		o.reason = fmt.Errorf("metric %.200q: %w", metric, err)
	}
}

// readPush returns the push in rm, less the points that it rejects.
func readPush(rm *metricspb.ResourceMetrics, result *outcome) *push {
	p := new(push)
	attributes, badResource := readAttributes(nil, rm.GetResource().GetAttributes())
	if badResource != nil {
		badResource = fmt.Errorf("its resource: %w", badResource)
	}
	p.resource = newResource(attributes)
	for _, sm := range rm.GetScopeMetrics() {
		scope, badScope := readScope(sm)
		scopeKey := scope.Key()
		for _, m := range sm.GetMetrics() {
			b, err := readBatch(m)
			if err = cmp.Or(badResource, badScope, err); err != nil {
				result.reject(len(b.points), m.GetName(), err)
			} else if len(b.points) > 0 {
				b.scope, b.id.scope = scope, scopeKey
				p.add(b)
			}
		}
	}
	return p
}

// readPushes returns the pushes of a request. A collector may repeat a resource,
// and the repeats become one push if an id shows that they are one process.
func readPushes(data *metricspb.MetricsData, result *outcome) (pushes []*push) {
	byResource := map[string]*push{}
	for _, rm := range data.GetResourceMetrics() {
		p := readPush(rm, result)
		if earlier := byResource[p.resource.key]; earlier != nil && p.resource.instanceID != "" {
			for _, b := range p.batches {
				earlier.add(b)
			}
		} else {
			pushes, byResource[p.resource.key] = append(pushes, p), p
		}
	}
	return pushes
}

func (p *push) add(b batch) {
	p.batches = append(p.batches, b)
	for _, pt := range b.points {
		if start := pt.GetStartTimeUnixNano(); start != 0 && (p.first == 0 || start < p.first) {
			p.first = start
		}
		p.last = max(p.last, pt.GetTimeUnixNano())
	}
}

// rejectAll counts all the points of p as rejected.
func (p *push) rejectAll(result *outcome, err error) {
	for _, b := range p.batches {
		result.reject(len(b.points), b.id.name, err)
	}
}

func newResource(attributes []otel.Attribute) resource {
	r := resource{service: unknownService, key: string(appendKey(nil, attributes)), labels: otel.ResourceLabels(attributes)}
	for _, l := range appendLabels(nil, r.key) {
		switch l.Name {
		case "service.name":
			r.service = cmp.Or(l.Value, unknownService)
		case "service.instance.id":
			r.instanceID = l.Value
		}
	}
	return r
}

func readScope(sm *metricspb.ScopeMetrics) (otel.Scope, error) {
	attributes, err := readAttributes(nil, sm.GetScope().GetAttributes())
	if err != nil {
		return otel.Scope{}, fmt.Errorf("its scope: %w", err)
	}
	scope := otel.Scope{Name: sm.GetScope().GetName(), Version: sm.GetScope().GetVersion(), SchemaURL: sm.GetSchemaUrl(), Attributes: attributes}
	size := len(scope.Name) + len(scope.Version) + len(scope.SchemaURL)
	for _, a := range attributes {
		size += len(a.Key) + len(a.Value.Label("").Shown)
	}
	if size > maxScope {
		return otel.Scope{}, fmt.Errorf("its scope has over %d bytes", maxScope)
	}
	return scope, nil
}

// readBatch returns the points of m even with an error, so that they can be counted.
func readBatch(m *metricspb.Metric) (batch, error) {
	b := batch{id: streamID{name: m.GetName(), description: bridge.CutHelp(m.GetDescription()), unit: m.GetUnit()}}
	temporality := metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
	switch data := m.GetData().(type) {
	case *metricspb.Metric_Gauge:
		b.id.kind, b.points = otel.Gauge, points(data.Gauge.GetDataPoints())
	case *metricspb.Metric_Sum:
		b.id.kind, b.points, temporality = otel.UpDown, points(data.Sum.GetDataPoints()), data.Sum.GetAggregationTemporality()
		if data.Sum.GetIsMonotonic() {
			b.id.kind = otel.Counter
		}
	case *metricspb.Metric_Histogram:
		b.id.kind, b.points, temporality = otel.Histogram, points(data.Histogram.GetDataPoints()), data.Histogram.GetAggregationTemporality()
	case *metricspb.Metric_ExponentialHistogram:
		h := data.ExponentialHistogram
		b.id.kind, b.points, temporality = otel.Histogram, points(h.GetDataPoints()), h.GetAggregationTemporality()
	case *metricspb.Metric_Summary:
		b.id.kind, b.points = otel.Summary, points(data.Summary.GetDataPoints())
	}
	b.delta = temporality == metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	switch {
	case b.id.name == "" || max(len(b.id.name), len(b.id.unit)) > maxText:
		return b, errName
	case !b.delta && temporality != metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE:
		return b, errTemporality
	}
	return b, nil
}

func points[P point](list []P) []point {
	all := make([]point, len(list))
	for i, p := range list {
		all[i] = p
	}
	return all
}
