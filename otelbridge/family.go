package otelbridge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/promname"
	"github.com/pmdago/pmda/pcp"
)

// A stream is what one instrument of one scope has recorded.
type stream struct {
	metricdata.Metrics
	scope  instrumentation.Scope
	labels []bridge.Label // of the scope
}

// A family is the streams that agree in name, kind and unit. They are served as one.
type family struct {
	familyKey
	kind    kind
	streams []stream
}

type familyKey struct{ name, variant string }

// A converter turns collections into metrics. It is safe for concurrent use.
type converter struct {
	// shared holds the keys of families that have had several scopes, whose
	// instances go on naming their scope when only one has values.
	shared sync.Map
}

// convert returns the metrics in data. The error says what it left out.
func (c *converter) convert(data *metricdata.ResourceMetrics) ([]bridge.Metric, error) {
	families, err := groupStreams(data.ScopeMetrics)
	resource := resourceLabels(data.Resource)
	var metrics []bridge.Metric
	for _, f := range families {
		if len(f.streams) > 1 {
			c.shared.Store(f.familyKey, true)
		}
		_, shared := c.shared.Load(f.familyKey)
		for i := range f.streams {
			f.streams[i].labels = scopeLabels(f.streams[i].scope, shared)
		}
		m := bridge.Metric{Family: f.name, Variant: f.variant, Sem: f.kind.sem, Labels: resource}
		for _, s := range f.streams {
			m.Help = max(m.Help, s.Description) // scopes come in no fixed order
		}
		unit := f.streams[0].Unit
		if m.Units = units(unit, f.kind.counts); unit != "" {
			m.Labels = append(slices.Clip(resource), pcp.NewLabel("otel_unit", unit).Optional())
		}
		metrics = append(metrics, f.kind.metrics(m, f.streams)...)
	}
	return metrics, err
}

func groupStreams(scopes []metricdata.ScopeMetrics) (families []*family, skipped error) {
	byKey := map[familyKey]*family{}
	for _, scope := range scopes {
		for _, m := range scope.Metrics {
			k, err := kindOf(m.Data)
			if err != nil {
				skipped = errors.Join(skipped, fmt.Errorf("metric %q %w", m.Name, err))
				continue
			}
			key := familyKey{m.Name, strings.TrimSpace(k.name + " " + m.Unit)}
			// To the SDK, instruments that differ only in description are distinct.
			if f := byKey[key]; f != nil && slices.ContainsFunc(f.streams, func(s stream) bool { return s.scope == scope.Scope }) {
				key.variant += " " + cmp.Or(m.Description, "undescribed")
			}
			if byKey[key] == nil {
				byKey[key] = &family{familyKey: key, kind: k}
				families = append(families, byKey[key])
			}
			byKey[key].streams = append(byKey[key].streams, stream{Metrics: m, scope: scope.Scope})
		}
	}
	return families, skipped
}

// units reads a UCUM unit such as "By/s" or "{request}". With counts, a plain
// number is a count.
func units(unit string, counts bool) pcp.Units {
	if amount, per, isRate := strings.Cut(unit, "/"); isRate && !isAnnotation(unit) {
		return promname.Rate(units(amount, true), units(per, false))
	}
	if isAnnotation(unit) || counts && (unit == "" || unit == "1") {
		return pcp.Count
	}
	symbol, _, _ := strings.Cut(unit, "{")
	if u, known := promname.UnitsOfSymbol(symbol); known {
		return u
	}
	u, _ := promname.UnitsOfWord(symbol) // "seconds" is no UCUM, but is often written
	return u
}

func isAnnotation(unit string) bool {
	return strings.HasPrefix(unit, "{") && strings.Index(unit, "}") == len(unit)-1
}
