package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/pcp"
)

// maxHelp is the length at which help text is cut, in bytes.
const maxHelp = 16 << 10

// addSeries takes in a series that the last document lacked. It returns nil if
// the series is bad or its name is excluded.
func (u *update) addSeries(line []byte, spelling string, rest []byte) (*series, error) {
	parsed, err := u.filter.parse(spelling)
	if err != nil {
		return nil, err
	}
	m := u.metrics[parsed.name]
	if m == nil {
		if excluded, err := u.filter.excludes(parsed.name); excluded || err != nil {
			return nil, err
		}
	}
	if parsed.labelBytes() > maxText {
		return nil, errLongLabels
	}
	if m == nil {
		if m, err = u.addMetric(line, parsed, rest); err != nil {
			return nil, err
		}
	}
	added := &series{text: spelling, metric: m}
	added.sample, added.kind = m.instance(parsed)
	u.series[spelling] = added
	return added, nil
}

func (u *update) addMetric(line []byte, first parsedSeries, rest []byte) (m *Metric, err error) {
	m = &Metric{Sample: strings.Clone(first.name), instances: map[string]*Sample{}, comments: u.comments.sum}
	known, used := u.ids.Lookup(m.Sample)
	if !known && used+u.unnumbered >= ids.MaxNames {
		return nil, ids.ErrTooMany
	}
	var warnings []error
	if m.Description, warnings, err = u.describe(m.Sample, line); err != nil {
		return nil, err
	}
	// Numbers are for ever, so none goes to the first word of some stray text.
	if err := new(Sample).set(m.Desc.Type, rest); err != nil {
		return nil, err
	}
	if m.Desc.Singular {
		m.Labels = promname.Labels(first.naming, first.optional)
	} else {
		m.Labels = promname.Labels(nil, first.optional)
	}
	if m.Labels.Validate() != nil {
		m.Labels = nil
		warnings = append(warnings, fmt.Errorf("line %d: dropped labels that are too many or too long for PCP", u.line))
	}
	if u.ids.Carried(m.Sample) && !m.Desc.Singular {
		if err := m.carryOver(u.ids); err != nil {
			return nil, fatalError{err}
		}
	}
	if !known {
		u.unnumbered++
	}
	u.metrics[m.Sample] = m
	u.added, u.Warnings = append(u.added, m), append(u.Warnings, warnings...)
	return m, nil
}

// A Description is what a document and the settings say about a sample name.
type Description struct {
	Name string // in PCP, below the source
	Help string
	Desc naming.Desc

	Guessed  bool // nothing but the name suggests the semantics and units
	Accepted bool // an ACCEPT line lets it change its shape under its name
}

// describe returns the description of the sample name that line has.
func (u *update) describe(sample string, line []byte) (d Description, warnings []error, err error) {
	if u.comments.families == nil {
		u.comments.families = expo.ParseFamilies(u.doc)
	}
	family, suffix := u.comments.families.Of(sample)
	before, first := u.comments.before(line)
	carried := u.ids.Carried(sample)

	d.Name, d.Help = promname.Metric(sample), family.Help
	// The Python agent takes the preceding help, whatever name that has.
	if d.Help == "" && (carried || first || strings.HasPrefix(sample, before.help.Name+"_")) {
		d.Help = before.help.Text()
	}
	if len(d.Help) > maxHelp {
		d.Help = strings.Clone(strings.ToValidUTF8(d.Help[:maxHelp], ""))
		warnings = append(warnings, fmt.Errorf("line %d: the metric's help text is cut at 16KiB", u.line))
	}

	if d.Accepted, err = u.filter.rules.Accepts(sample); err != nil {
		return d, nil, err
	}
	if d.Desc, err = u.filter.rules.Metadata(sample); err != nil || d.Desc.Explicit {
		return d, warnings, err
	}
	switch {
	case first && before.pcp.Name != "": // The comment names one metric, so it covers no other.
		d.Name = promname.Metric(before.pcp.Name)
		if d.Desc, err = naming.ParsePCP(before.pcp); err != nil {
			warnings = append(warnings, fmt.Errorf("the %s comment before line %d: %w", before.pcp.Keyword, u.line, err))
		}
	case carried:
		d.Desc = naming.Double(promname.Guess(sample, before.typ.Rest))
	default:
		d.Desc = naming.Double(promname.Declared(sample, family.Type, suffix))
	}
	d.Guessed = !d.Desc.Explicit && slices.Contains([]string{"", "untyped", "unknown"}, family.Type)
	return d, warnings, nil
}

// checkDescription notes a metric that comments now give another name or descriptor.
func (u *update) checkDescription(m *Metric, line []byte) {
	m.comments = u.comments.sum
	if d, _, err := u.describe(m.Sample, line); err == nil && (d.Name != m.Name || d.Desc != m.Desc) {
		u.outdated = append(u.outdated, m)
	}
}

// Labels returns the labels of an instance.
func (s *Store) Labels(sample *Sample) pcp.Labels {
	parsed, err := s.filter.parse(sample.series)
	if err != nil {
		return nil
	}
	isInstname := func(l promname.Label) bool { return l.Name == "instname" }
	return promname.Labels(slices.DeleteFunc(parsed.naming, isInstname), parsed.optional)
}
