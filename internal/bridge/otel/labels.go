package otel

import (
	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/pcp"
)

// ResourceLabels returns the labels for a resource's attributes, which are sorted
// by key. All but the service's name are optional, since a new process id or
// version should not start a new time series.
func ResourceLabels(attributes []Attribute) pcp.Labels {
	labels := appendLabels(nil, "", attributes)
	for i, l := range labels {
		labels[i].Optional = l.Name != "service.name" && l.Name != "service.namespace"
	}
	return bridge.Labels(labels)
}

// A Scope is the library that an instrument belongs to.
type Scope struct {
	Name, Version, SchemaURL string
	Attributes               []Attribute // sorted by key
}

// labels ends with the scope's name, which parts the scope from a series' own
// attributes. Only a metric that scopes share needs them to tell instances apart.
func (s Scope) labels(shared bool) []bridge.Label {
	labels := appendLabels(nil, "otel.scope.attribute.", s.Attributes)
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

// Key returns text that differs between scopes.
func (s Scope) Key() string { return string(bridge.AppendInstance(nil, s.labels(true))) }

func appendLabels(labels []bridge.Label, prefix string, attributes []Attribute) []bridge.Label {
	for _, a := range attributes {
		labels = append(labels, a.Value.Label(prefix+a.Key))
	}
	return labels
}
