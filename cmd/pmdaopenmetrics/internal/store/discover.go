package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/internal/promname"
	"github.com/pmdago/pmda/pcp"
)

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
		if m, err = u.addMetric(line, parsed, rest); err != nil {
			return nil, err
		}
	}
	added := &series{text: spelling, metric: m, sample: m.instance(parsed.naming)}
	u.series[spelling] = added
	return added, nil
}

func (u *update) addMetric(line []byte, first parsedSeries, rest []byte) (*Metric, error) {
	m := &Metric{Sample: strings.Clone(first.name), instances: map[string]*Sample{}}
	carried := u.ids.Carried(m.Sample)
	if err := u.describe(m, line, carried); err != nil {
		return nil, err
	}
	// Numbers are for ever, so none goes to the first word of some stray text.
	err := new(Sample).set(m.Desc.Type, rest)
	if err != nil {
		return nil, err
	}
	if m.Slot, err = u.ids.Slot(m.Sample); err != nil {
		return nil, err
	}

	m.Desc.Singular = m.Desc.Singular || len(first.naming)+len(first.optional) == 0
	if m.Desc.Singular {
		m.Labels = promname.Labels(first.naming, first.optional)
	} else {
		m.Labels = promname.Labels(nil, first.optional)
		_, given := naming.GivenInstance(first.naming)
		m.Numbered = !given || !m.Desc.Explicit
		if carried {
			m.carryOver(u.ids.PythonInstances(m.Slot))
		}
	}
	if m.Labels.Validate() != nil {
		m.Labels = nil
		u.Warnings = append(u.Warnings, fmt.Errorf("line %d: dropped labels that are too many or too long for PCP", u.line))
	}
	u.metrics[m.Sample] = m
	u.Added = append(u.Added, m)
	return m, nil
}

// describe sets the name, help and descriptor of the metric that line starts.
func (u *update) describe(m *Metric, line []byte, carried bool) (err error) {
	if u.comments.families == nil {
		u.comments.families = expo.ParseFamilies(u.doc)
	}
	family, suffix := u.comments.families.Of(m.Sample)
	m.Name, m.Help = promname.Metric(m.Sample), family.Help
	if m.Desc, err = u.filter.rules.Metadata(m.Sample); err != nil || m.Desc.Explicit {
		return err
	}
	switch precedingType, pcpComment := u.comments.before(line); {
	case pcpComment.Name != "":
		m.Name = promname.Metric(pcpComment.Name)
		if m.Desc, err = naming.ParsePCP(pcpComment); err != nil {
			u.Warnings = append(u.Warnings, fmt.Errorf("the %s comment before line %d: %w", pcpComment.Keyword, u.line, err))
		}
	case carried:
		m.Desc = naming.Double(promname.Guess(m.Sample, precedingType))
	default:
		m.Desc = naming.Double(promname.Declared(m.Sample, family.Type, suffix))
	}
	return nil
}

// comments follows the latest run of comments in a document, and parses it
// only if a new metric needs it.
type comments struct {
	families expo.Families // of the whole document

	unparsed    [][]byte
	firstSample []byte // the line after the run; nil while the run lasts
	lastType    string
	lastPCP     expo.Comment
}

func (c *comments) add(line []byte) {
	if c.firstSample != nil {
		*c = comments{families: c.families, unparsed: c.unparsed[:0]}
	}
	if c.unparsed = append(c.unparsed, line); len(c.unparsed) == 64 {
		c.parse()
	}
}

func (c *comments) noteSample(line []byte) {
	if c.firstSample == nil {
		c.firstSample = line
	}
}

func (c *comments) parse() {
	for _, line := range c.unparsed {
		switch comment := expo.ParseComment(line); comment.Keyword {
		case "TYPE":
			c.lastType = comment.Rest
		case "PCP", "PCP5":
			c.lastPCP = comment
		}
	}
	c.unparsed = c.unparsed[:0]
}

// before returns the type in the run's last TYPE comment, and its last PCP or
// PCP5 comment. As that names one metric, it covers only the first name after it.
func (c *comments) before(line []byte) (lastType string, lastPCP expo.Comment) {
	c.parse()
	if bytes.Equal(expo.BareName(line), expo.BareName(c.firstSample)) {
		lastPCP = c.lastPCP
	}
	return c.lastType, lastPCP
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
