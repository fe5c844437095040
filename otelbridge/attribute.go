package otelbridge

import (
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda/internal/bridge"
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
		labels = append(labels, bridge.Label{
			Name: prefix + string(kv.Key), Value: kv.Value.String(), JSON: isJSON(kv.Value), Shown: show(kv.Value),
		})
	}
	return labels
}

// isJSON reports whether v keeps its type as a PCP label. Others become strings.
func isJSON(v attribute.Value) bool {
	switch v.Type() {
	case attribute.BOOL, attribute.INT64:
		return true
	case attribute.FLOAT64:
		return !math.IsNaN(v.AsFloat64()) && !math.IsInf(v.AsFloat64(), 0)
	default:
		return false
	}
}

// show spells v for an instance's name, so that its type shows too: 1, 1.0 and
// '1' are three values.
func show(v attribute.Value) string {
	var items []string
	switch v.Type() {
	case attribute.STRING:
		if s := v.AsString(); looksTyped(s) {
			return "'" + bridge.Escape(s) + "'"
		}
		return bridge.Escape(v.AsString())
	case attribute.BOOL:
		return strconv.FormatBool(v.AsBool())
	case attribute.INT64:
		return strconv.FormatInt(v.AsInt64(), 10)
	case attribute.FLOAT64:
		s := strconv.FormatFloat(v.AsFloat64(), 'g', -1, 64)
		if !strings.ContainsAny(s, ".eIN") {
			s += ".0"
		}
		return s
	case attribute.BOOLSLICE:
		items = showAll(v.AsBoolSlice(), attribute.BoolValue)
	case attribute.INT64SLICE:
		items = showAll(v.AsInt64Slice(), attribute.Int64Value)
	case attribute.FLOAT64SLICE:
		items = showAll(v.AsFloat64Slice(), attribute.Float64Value)
	case attribute.STRINGSLICE:
		items = showAll(v.AsStringSlice(), attribute.StringValue)
	case attribute.SLICE:
		items = showAll(v.AsSlice(), func(item attribute.Value) attribute.Value { return item })
	case attribute.BYTESLICE:
		items = []string{hex.EncodeToString(v.AsByteSlice())}
	case attribute.MAP:
		for _, kv := range v.AsMap() {
			items = append(items, "'"+bridge.Escape(string(kv.Key))+"':"+show(kv.Value))
		}
	default:
		items = []string{bridge.Escape(v.String())}
	}
	return strings.ToLower(v.Type().String()) + "[" + strings.Join(items, ",") + "]"
}

func showAll[T any](values []T, wrap func(T) attribute.Value) []string {
	items := make([]string, len(values))
	for i, v := range values {
		items[i] = show(wrap(v))
	}
	return items
}

// looksTyped reports whether s could be taken for a value of another type, or for none.
func looksTyped(s string) bool {
	switch s {
	case "", "true", "false", "NaN", "+Inf", "-Inf":
		return true
	}
	if strings.Trim(s, "0123456789+-.e") != "" {
		return false
	}
	_, err := strconv.ParseFloat(s, 64)
	return err == nil
}
