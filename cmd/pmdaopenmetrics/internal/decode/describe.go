package decode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A description is due for a metric that is new, or follows other comments than it did.
// It is made at the end of the document, as TYPE and HELP may stand anywhere.
type description struct {
	*metric
	before *preceding
	first  bool // it has the first name after those comments
}

// open returns a metric for the name of d.series, which is new or follows other comments than it did.
func (d *Document) open(bareName, rest []byte) (*metric, error) {
	var due description
	due.before, due.first = d.comments.before(bareName)
	m, warning, err := d.newMetric(strings.Clone(d.series.Name), due)
	if err != nil {
		return nil, err
	}
	var desc engine.Desc
	if old := d.last[m.sample]; old != nil && old.name == m.name && old.stated == m.stated {
		*m, desc, warning = *old, old.Desc, nil // The old one must stay as it is, in case the document fails.
	} else {
		// Ids last, so none goes to the first word of some stray text.
		if _, _, err := parseValue(m.stated.Type, rest); err != nil {
			return nil, err
		}
		// A histogram's count has a suffix, as the derived metrics take their names from its family.
		family, _ := strings.CutSuffix(m.sample, "_count")
		desc = engine.Desc{Family: family, Suffix: m.sample[len(family):], Variant: m.name, Rank: d.line, Type: m.stated.Type}
		if desc.Labels = promname.AppendLabels(nil, nil, d.series.optional); m.stated.Singular {
			desc.Labels = promname.AppendLabels(nil, d.series.Labels, d.series.optional)
		}
		if desc.Labels.Validate() != nil {
			desc.Labels, warning = nil, fmt.Errorf("line %d: dropped labels that are too many or too long for PCP", d.line)
		}
	}
	if m.Metric = d.w.Metric(&desc); m.Metric == nil {
		return nil, d.w.Refused
	}
	m.comments, due.metric = d.comments.hash, m
	if d.metrics[m.sample], d.undescribed = m, append(d.undescribed, due); warning != nil {
		d.Warnings = append(d.Warnings, warning)
	}
	return m, nil
}

// newMetric returns a metric with what the settings and a PCP comment say of a sample name.
func (d *Document) newMetric(sample string, due description) (m *metric, warning, err error) {
	m = &metric{sample: sample, name: promname.Metric(sample)}
	if m.accepted, err = d.settings.Rules.Accepts(sample); err == nil {
		m.stated, err = d.settings.Rules.Metadata(sample)
	}
	switch comment := due.before.pcp; {
	case m.stated.Explicit:
	case due.first && comment.Name != "": // The comment names one metric, so it covers no other.
		m.name = promname.Metric(comment.Name)
		if m.stated, warning = expo.ParsePCP(comment); warning != nil {
			warning = fmt.Errorf("the %s comment before line %d: %w", comment.Keyword, d.line, warning)
		}
	default:
		m.stated.Type = pcp.TypeFloat64
	}
	_, listed := d.source.ids.PythonID(sample)
	m.fromPython = listed || d.source.ids.Has(d.source.fullName(d.source.firstName(m)), ids.FromPython)
	return m, warning, err
}

// describe completes the descriptions that are due. A metric that has one already keeps
// it, unless its semantics or units have changed.
func (d *Document) describe() {
	if len(d.undescribed) == 0 {
		return
	}
	families := expo.ParseFamilies(d.comments.text)
	for _, due := range d.undescribed {
		m := due.metric
		family, suffix := families.Of(m.sample)
		desc := m.Desc
		switch {
		case m.stated.Explicit:
			desc.Sem, desc.Units = m.stated.Sem, m.stated.Units
		case m.fromPython:
			desc.Sem, desc.Units = promname.Guess(m.sample, due.before.typ.Rest)
		default:
			desc.Sem, desc.Units = promname.Declared(m.sample, family.Type, suffix)
		}
		m.histogram = family.Type == "histogram" && suffix == "_bucket"
		if m.Help != "" && m.Shape() == desc.Shape() {
			continue
		}
		m.guessed = !m.stated.Explicit && slices.Contains([]string{"", "untyped", "unknown"}, family.Type)
		desc.Help = d.help(due, family.Help)
		m.Metric = d.w.Redescribe(m.Metric, &desc)
	}
}

// help never returns "", as a space is the empty text that the Python agent has, and not an error.
func (d *Document) help(due description, declared string) string {
	// The Python agent takes the preceding help, whatever name that has.
	if declared == "" && (due.fromPython || due.first || strings.HasPrefix(due.sample, due.before.help.Name+"_")) {
		declared = due.before.help.Text()
	}
	help := labelset.CutHelp(declared)
	if len(help) < len(declared) {
		d.Warnings = append(d.Warnings, fmt.Errorf("line %d: the metric's help text is cut at 16KiB", due.Rank))
	}
	return cmp.Or(help, " ")
}

// summarize has the engine derive percentiles and totals from each histogram.
func (d *Document) summarize() {
	numbers := func(sample string) *engine.Metric {
		if m := d.metrics[sample]; m != nil && m.Type != pcp.TypeString {
			return m.Metric
		}
		return nil
	}
	for sample, m := range d.metrics {
		if family, isBucket := strings.CutSuffix(sample, "_bucket"); isBucket && numbers(sample) != nil {
			count, sum := numbers(family+"_count"), numbers(family+"_sum")
			_, units := promname.Declared(family+"_sum", "histogram", "_sum")
			if sum != nil {
				units = sum.Units
			}
			if !m.histogram {
				count = nil
			}
			d.w.Summarize(m.Metric, count, sum, units)
		}
	}
}
