package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// SchemaFile is where the module of a port keeps the old agent's schema.
const SchemaFile = "schema.json"

// maxExampleRows is how many of the old agent's instances a reading function shows.
const maxExampleRows = 10

// A Port is the declarations of an existing agent, arranged for the templates.
// Its strings are Go source, unless a comment says otherwise.
type Port struct {
	AgentLabels   string
	ClusterLabels []clusterLabels
	Trees         []string // prefixes of names that only a Tree may have
	Sources       []*source
	Queues        []queue
	Overrides     []override

	// Metrics counts the declared ones. Notes say, in plain text, what the author must see to.
	Metrics int
	Notes   []string

	schema *check.Schema
	root   string // of all names, if they have the same
}

type clusterLabels struct {
	Cluster int
	Labels  string
}

// A source is a Table for an instance domain, or a Group for the other metrics of a cluster.
type source struct {
	Name     string // in the names of its row type and functions; it starts with a capital
	Row      string
	Subject  string // plain text for comments
	InDom    string // empty for a Group
	Labelled bool   // instances have labels
	Examples []string
	More     int    // instances beyond the examples
	Prefix   string // plain text; empty if no field has tags
	Fields   []rowField
	Columns  []column // the metrics that tags cannot declare

	metrics       []inventory.Metric
	inDomLabelled bool
}

// A rowField is a pointer to its Type, so that it has no value until it is ported.
type rowField struct{ Name, Type, Tags string }

type column struct {
	Metric      string
	Field, Type string // empty if the metric has no values
}

type queue struct {
	Name, Metric string
	HighRes      bool
}

// An override is a descriptor that no declaration can give.
type override struct {
	Name          string // plain text
	Cluster, Item int
	Assignments   []string
}

// NewPort arranges the inventory of an agent.
func NewPort(inv *inventory.Inventory) (*Port, error) {
	p := &Port{root: sharedRoot(inv.Metrics)}
	for _, m := range inv.Undescribed {
		p.notef("%q is left out, since the agent does not describe it: %v", m.Name, m.Err)
	}
	p.AgentLabels = p.labels("the agent", slices.DeleteFunc(slices.Clone(inv.Labels), func(l pcp.Label) bool { return l.Name() == "agent" }))
	for _, cluster := range slices.Sorted(maps.Keys(inv.ClusterLabels)) {
		if labels := p.labels(fmt.Sprint("cluster ", cluster), inv.ClusterLabels[cluster]); labels != "" {
			p.ClusterLabels = append(p.ClusterLabels, clusterLabels{cluster, labels})
		}
	}

	var described []pmcd.Metric
	tables, groups, queueNames := map[pcp.InDomID]*source{}, map[int]*source{}, identifiers{}
	for _, m := range inv.Metrics {
		if !p.admit(&m, inv.Domain) {
			continue
		}
		p.Metrics++
		for _, name := range append([]string{m.Name}, m.Aliases...) {
			described = append(described, pmcd.Metric{Name: name, Desc: m.Desc})
		}
		switch d := m.Desc; {
		case pdu.HoldsEvents(d.Type) && d.InDom == pcp.NullInDom:
			name := queueNames.add(camelCase(p.shortName(m.Name))) + "Queue"
			p.Queues = append(p.Queues, queue{name, p.metric(m), d.Type == pcp.TypeHighResEvent})
		case d.InDom != pcp.NullInDom && d.InDom.Domain() == inv.Domain:
			addMetric(p, tables, d.InDom, m)
		default:
			addMetric(p, groups, d.PMID.Cluster(), m)
		}
	}
	if p.Metrics == 0 {
		return nil, errors.New("the agent describes no metric that can be declared:\n" + strings.Join(p.Notes, "\n"))
	}
	p.schema = check.NewSchema(described)

	sourceNames := identifiers{}
	for _, s := range p.Sources {
		p.declare(s, sourceNames, inv.Domain)
	}
	for _, d := range inv.InDoms {
		if s := tables[d.ID]; s != nil {
			p.declareInDom(s, d)
		}
	}
	return p, nil
}

func (p *Port) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// admit reports whether m can be declared, and takes away the aliases that cannot.
func (p *Port) admit(m *inventory.Metric, domain int) bool {
	if m.Desc.PMID.Domain() != domain {
		p.notef("%q is left out, since its id %v belongs to another agent", m.Name, m.Desc.PMID)
		return false
	}
	names := slices.DeleteFunc(append([]string{m.Name}, m.Aliases...), func(name string) bool { return !p.admitName(name) })
	if len(names) == 0 {
		return false
	}
	m.Name, m.Aliases = names[0], names[1:]
	return true
}

// admitName reports whether name is legal, and adds the Tree that it may need.
func (p *Port) admitName(name string) bool {
	if ident.ValidPath(name) {
		return true
	}
	for prefix := range ident.Parents(name) {
		if ident.ValidPath(prefix) && ident.ValidDynamicPath(name) {
			if quoted := strconv.Quote(prefix); !slices.Contains(p.Trees, quoted) {
				p.Trees = append(p.Trees, quoted)
			}
			return true
		}
	}
	p.notef("%q is left out, since it is not a legal name", name)
	return false
}

// addMetric adds m to the source with a key, which it makes if there is none.
func addMetric[K comparable](p *Port, sources map[K]*source, key K, m inventory.Metric) {
	if sources[key] == nil {
		sources[key] = new(source)
		p.Sources = append(p.Sources, sources[key])
	}
	sources[key].metrics = append(sources[key].metrics, m)
}

// declare names a source after the subtree that holds most of its metrics, and makes its columns.
func (p *Port) declare(s *source, sourceNames identifiers, domain int) {
	if s.Subject = s.metrics[0].Name; len(s.metrics) > 1 {
		s.Subject += fmt.Sprintf(" and %d more", len(s.metrics)-1)
	}
	prefix := mainSubtree(s.metrics)
	name := p.shortName(prefix)
	if prefix == p.root || prefix == "" { // The root is no name for one source of many.
		name = fmt.Sprint("cluster", s.metrics[0].Desc.PMID.Cluster())
		if indom := s.metrics[0].Desc.InDom; indom != pcp.NullInDom {
			name = fmt.Sprint("indom", indom.Serial())
		}
	}
	name = sourceNames.add(camelCase(name))
	s.Name, s.Row = capitalized(name), name+"Row"

	fields, parent := identifiers{"InstanceLabels": true}, commonParent(s.metrics)
	for _, m := range s.metrics {
		c := column{Metric: p.metric(m), Type: goTypes[m.Desc.Type]}
		if foreign := p.addOverride(m, domain); foreign || c.Type == "" {
			s.Columns = append(s.Columns, column{Metric: c.Metric})
			continue
		}
		below := p.shortName(m.Name)
		if ident.Within(m.Name, prefix) {
			below = cmp.Or(m.Name[len(prefix):], "value")
		}
		c.Field = fields.add(capitalized(camelCase(below)))
		tags, ok := tagsSource(m, parent)
		if s.Fields = append(s.Fields, rowField{c.Field, c.Type, tags}); ok {
			s.Prefix = parent
		} else {
			s.Columns = append(s.Columns, c)
		}
	}
}

// addOverride notes the parts of m's descriptor that its column cannot give. It
// reports whether the instance domain is another agent's.
func (p *Port) addOverride(m inventory.Metric, domain int) (foreignInDom bool) {
	d := m.Desc
	o := override{Name: m.Name, Cluster: d.PMID.Cluster(), Item: d.PMID.Item()}
	if foreignInDom = d.InDom != pcp.NullInDom && d.InDom.Domain() != domain; foreignInDom {
		o.Assignments = append(o.Assignments, fmt.Sprintf("desc.InDom = pcp.NewInDomID(%d, %d)", d.InDom.Domain(), d.InDom.Serial()))
		p.notef("%s has another agent's instance domain, so its values need a Fetch method in descriptors.go", m.Name)
	} else if pdu.HoldsEvents(d.Type) {
		p.notef("%s has events for each instance, so its values need a Fetch method in descriptors.go", m.Name)
	}
	if goTypes[d.Type] == "" || d.Type == pcp.TypeStaticAggregate || foreignInDom {
		o.Assignments = append(o.Assignments, "desc.Type = "+typeSource(d.Type))
	}
	if o.Assignments != nil {
		p.Overrides = append(p.Overrides, o)
	}
	return foreignInDom
}

func (p *Port) declareInDom(s *source, d inventory.InDom) {
	subject := "instance domain " + d.ID.String()
	labels := p.labels(subject, d.Labels)
	s.InDom = "&pmda.InDom" + literal(
		fmt.Sprintf("Name: %q, Serial: pmda.FixedSerial(%d)", s.Name, d.ID.Serial()),
		field("Help", textSource(d.Help)),
		field("Labels", labels))
	s.inDomLabelled, s.Labelled = labels != "", len(d.InstanceLabelNames()) > 0
	s.More = max(len(d.Instances)-maxExampleRows, 0)
	for _, inst := range d.Instances[:len(d.Instances)-s.More] {
		labels := field("InstanceLabels", p.labels("an instance in "+subject, d.InstanceLabels[inst.ID]))
		s.Examples = append(s.Examples, fmt.Sprintf("rows.AddID(%d, %q, %s{%s})", inst.ID, inst.Name, s.Row, labels))
	}
}

// metric returns the declaration of m.
func (p *Port) metric(m inventory.Metric) string {
	d := m.Desc
	if semSource[d.Sem] == "" && d.Type != pcp.TypeUnsupported {
		p.notef("%s has the unknown %v, and is declared as instant", m.Name, d.Sem)
	}
	return "pmda.Metric" + literal(
		joinFields(
			fmt.Sprintf("Name: %q, ID: pmda.FixedID(%d, %d)", m.Name, d.PMID.Cluster(), d.PMID.Item()),
			field("Sem", cmp.Or(semSource[d.Sem], semSource[pcp.Instant])), field("Units", unitsSource(d.Units))),
		field("Aliases", stringsSource(m.Aliases)),
		field("Labels", p.labels(m.Name, m.Labels)),
		field("Help", textSource(m.Help)))
}

// labels returns those that the library accepts, and notes the others.
func (p *Port) labels(owner string, labels pcp.Labels) string {
	var kept pcp.Labels
	for _, l := range labels {
		if err := append(kept, l).Validate(); err != nil {
			p.notef("a label of %s is left out: %v", owner, err)
		} else {
			kept = append(kept, l)
		}
	}
	return labelsSource(kept)
}

// HasTables reports whether any source has instances.
func (p *Port) HasTables() bool {
	return slices.ContainsFunc(p.Sources, func(s *source) bool { return s.InDom != "" })
}

// UsesPCP reports whether the declarations need the package pcp, as all but tags do.
func (p *Port) UsesPCP() bool {
	return len(p.Queues) > 0 || slices.ContainsFunc(p.Sources, func(s *source) bool {
		return len(s.Columns) > 0 || s.Labelled || s.inDomLabelled
	})
}
