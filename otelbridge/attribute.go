package otelbridge

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
	"github.com/pmdago/pmda/pcp"
)

// resourceLabels marks all but the service's name as optional: a new process id
// or version should not start a new time series.
func resourceLabels(r *resource.Resource) pcp.Labels {
	labels := appendAttributes(nil, "", *r.Set())
	for i, l := range labels {
		labels[i].Optional = l.Name != "service.name" && l.Name != "service.namespace"
	}
	return bridge.Labels(labels)
}

// scopeLabels ends with the scope's name, which parts the scope from a series'
// own attributes. Only a shared family needs it to tell instances apart.
func scopeLabels(s instrumentation.Scope, shared bool) []bridge.Label {
	labels := appendAttributes(nil, "otel.scope.attribute.", s.Attributes)
	if s.SchemaURL != "" {
		labels = append(labels, bridge.Label{Name: "otel.scope.schema_url", Value: s.SchemaURL})
	}
	if s.Version != "" {
		labels = append(labels, bridge.Label{Name: "otel.scope.version", Value: s.Version})
	}
	labels = append(labels, bridge.Label{Name: "otel.scope.name", Value: s.Name})
	for i := range labels {
		labels[i].Unnamed, labels[i].Optional = !shared, !shared
	}
	return labels
}

func appendAttributes(labels []bridge.Label, prefix string, set attribute.Set) []bridge.Label {
	labels = slices.Grow(labels, set.Len())
	for it := set.Iter(); it.Next(); {
		kv := it.Attribute()
		labels = append(labels, value(kv.Value).Label(prefix+string(kv.Key)))
	}
	return labels
}

// value goes by Go's types, since the oldest OpenTelemetry that this package
// supports lacks the constants for bytes, mixed lists and maps.
func value(v attribute.Value) otel.Value {
	if v.Type() == attribute.STRING { // the usual case, without an allocation
		return otel.String(v.AsString())
	}
	switch v := v.AsInterface().(type) {
	case bool:
		return otel.Bool(v)
	case int64:
		return otel.Int(v)
	case float64:
		return otel.Float(v)
	case []byte:
		return otel.Bytes(v)
	case []bool:
		return otel.List(otel.Bools, v, otel.Bool)
	case []int64:
		return otel.List(otel.Ints, v, otel.Int)
	case []float64:
		return otel.List(otel.Floats, v, otel.Float)
	case []string:
		return otel.List(otel.Strings, v, otel.String)
	case []attribute.Value:
		return otel.List(otel.Mixed, v, value)
	case []attribute.KeyValue:
		members := make([]otel.Attribute, len(v))
		for i, kv := range v {
			members[i] = otel.Attribute{Key: string(kv.Key), Value: value(kv.Value)}
		}
		return otel.Map(members)
	default:
		return otel.Empty()
	}
}
