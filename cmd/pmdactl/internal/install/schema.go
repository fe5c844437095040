package install

import (
	"context"
	"slices"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// describe returns the metrics that pmcd lists for an agent.
func (d *daemon) describe(ctx context.Context, agent *configured) ([]pmcd.Metric, error) {
	names, err := d.names(ctx, agent.Leaves)
	if err != nil {
		return nil, err
	}
	return d.Describe(ctx, names)
}

// schemaOf returns the described metrics of one domain, or nil if there are none.
func schemaOf(metrics []pmcd.Metric, domain int) *check.Schema {
	metrics = slices.DeleteFunc(slices.Clone(metrics), func(m pmcd.Metric) bool { return m.Err != nil || m.Desc.PMID.Domain() != domain })
	if len(metrics) == 0 {
		return nil
	}
	return check.NewSchema(metrics)
}

func metricsOf(s *check.Schema) []check.SchemaMetric {
	if s == nil {
		return nil
	}
	return s.Metrics
}

// byName indexes a schema, which may be nil.
func byName(s *check.Schema) map[string]check.SchemaMetric {
	metrics := map[string]check.SchemaMetric{}
	for _, m := range metricsOf(s) {
		metrics[m.Name] = m
	}
	return metrics
}

// lacking returns the metrics of old whose names next lacks.
func lacking(next, old *check.Schema) []check.SchemaMetric {
	has := byName(next)
	return slices.DeleteFunc(slices.Clone(metricsOf(old)), func(m check.SchemaMetric) bool { return has[m.Name].Name != "" })
}
