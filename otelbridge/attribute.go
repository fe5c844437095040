package otelbridge

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/series/labelset"
)

func attributes(pairs []attribute.KeyValue) []otel.Attribute {
	converted := make([]otel.Attribute, len(pairs))
	for i, kv := range pairs {
		converted[i] = otel.Attribute{Key: string(kv.Key), Value: value(kv.Value)}
	}
	return converted
}

func appendLabels(labels []labelset.Label, set *attribute.Set) []labelset.Label {
	for it := set.Iter(); it.Next(); {
		kv := it.Attribute()
		labels = append(labels, value(kv.Value).Label(string(kv.Key)))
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
		return otel.Map(attributes(v))
	default:
		return otel.Empty()
	}
}
