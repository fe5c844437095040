package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A Schema is what must stay the same for archives of an agent to be read
// together: its names and descriptors.
type Schema struct {
	Version int            `json:"version"`
	Domain  int            `json:"domain"`
	Metrics []SchemaMetric `json:"metrics"` // sorted by name
}

// A SchemaMetric is one name and its descriptor, spelled for people to review.
type SchemaMetric struct {
	Name      string `json:"name"`
	ID        string `json:"id"` // "cluster.item"
	Type      string `json:"type"`
	InDom     string `json:"indom"` // "none", a serial, or "domain.serial" if it is another agent's
	Semantics string `json:"semantics"`
	Units     string `json:"units"`
}

// NewSchema describes those of metrics that have a descriptor.
func NewSchema(metrics []pmcd.Metric) *Schema {
	s := &Schema{Version: schemaVersion, Domain: commonDomain(metrics)}
	for _, m := range metrics {
		if m.Err != nil {
			continue
		}
		d, indom := m.Desc, m.Desc.InDom.String()
		if d.InDom != pcp.NullInDom && d.InDom.Domain() == s.Domain {
			indom = strconv.Itoa(d.InDom.Serial())
		}
		s.Metrics = append(s.Metrics, SchemaMetric{
			Name: m.Name, ID: fmt.Sprintf("%d.%d", d.PMID.Cluster(), d.PMID.Item()),
			Type: d.Type.String(), InDom: indom, Semantics: d.Sem.String(), Units: d.Units.String(),
		})
		s.Metrics[len(s.Metrics)-1].fillSemantics()
	}
	slices.SortStableFunc(s.Metrics, func(a, b SchemaMetric) int { return strings.Compare(a.Name, b.Name) })
	s.Metrics = slices.CompactFunc(s.Metrics, func(a, b SchemaMetric) bool { return a.Name == b.Name })
	return s
}

// fillSemantics gives the default to an unsupported metric that has none. C agents
// leave it 0, which this library cannot serve, and no value depends on it.
func (m *SchemaMetric) fillSemantics() {
	if m.Type == pcp.TypeUnsupported.String() && m.Semantics == pcp.Sem(0).String() {
		m.Semantics = pcp.Instant.String()
	}
}

// commonDomain returns the domain that most of the metrics are in.
func commonDomain(metrics []pmcd.Metric) int {
	counts, most := map[int]int{}, 0
	for _, m := range metrics {
		if domain := m.Desc.PMID.Domain(); m.Desc.PMID != pcp.NullPMID {
			if counts[domain]++; counts[domain] > counts[most] {
				most = domain
			}
		}
	}
	return most
}

type field struct {
	name  string
	value *string
}

func (m *SchemaMetric) fields() []field {
	return []field{{"name", &m.Name}, {"id", &m.ID}, {"type", &m.Type}, {"indom", &m.InDom}, {"semantics", &m.Semantics}, {"units", &m.Units}}
}

// Compare returns the ways in which later differs from s. Every difference but a
// new metric is a break, whether or not archives could be rewritten to suit it.
func (s *Schema) Compare(later *Schema) []Finding {
	var findings []Finding
	find := func(r Rule, subject, format string, args ...any) {
		findings = append(findings, Finding{Rule: r, Subject: subject, Problem: fmt.Sprintf(format, args...)})
	}
	if s.Domain != later.Domain {
		find(RuleSchema, wholeAgent, "its domain changed from %d to %d", s.Domain, later.Domain)
	}
	added := make(map[string]SchemaMetric, len(later.Metrics))
	names := make(map[string]string, len(later.Metrics)) // by id
	for _, m := range later.Metrics {
		added[m.Name], names[m.ID] = m, m.Name
	}
	for _, was := range s.Metrics {
		is, kept := added[was.Name]
		delete(added, was.Name)
		if newName, reused := names[was.ID]; !kept && reused {
			find(RuleSchema, was.Name, "it is gone, and its id %s belongs to %s", was.ID, newName)
			continue
		} else if !kept {
			find(RuleSchema, was.Name, "it is gone")
			continue
		}
		now := is.fields()
		for i, f := range was.fields() {
			if !strings.EqualFold(*f.value, *now[i].value) {
				find(RuleSchema, was.Name, "its %s changed from %s to %s", f.name, *f.value, *now[i].value)
			}
		}
	}
	for _, m := range later.Metrics {
		if _, isNew := added[m.Name]; isNew {
			find(RuleSchemaAdded, m.Name, "it is new")
		}
	}
	return findings
}
