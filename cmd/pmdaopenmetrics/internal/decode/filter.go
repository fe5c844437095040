package decode

import (
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/internal/naming/promname"
)

// maxRemembered bounds the memory for names that never come again.
const maxRemembered = 1 << 15

// A filter applies a source's rules, and remembers their verdicts.
type filter struct {
	rules           *config.Rules
	metrics, labels verdicts

	scratch  expo.Series
	optional []promname.Label
}

type verdicts map[string]config.Action

func (v *verdicts) get(name string, decide func(string) (config.Action, error)) (config.Action, error) {
	if action, known := (*v)[name]; known {
		return action, nil
	}
	action, err := decide(name)
	if err == nil {
		if *v == nil || len(*v) >= maxRemembered {
			*v = verdicts{}
		}
		(*v)[strings.Clone(name)] = action
	}
	return action, err
}

func (f *filter) excludes(name string) (bool, error) {
	action, err := f.metrics.get(name, f.rules.Metric)
	return action == config.Exclude, err
}

func (f *filter) knownExcluded(name []byte) bool { return f.metrics[string(name)] == config.Exclude }

// A parsedSeries has the labels that the filter let through, sorted by name.
type parsedSeries struct {
	name             string
	naming, optional []promname.Label
}

// labelBytes returns the length of all the names and values of the labels.
func (p parsedSeries) labelBytes() (n int) {
	for _, labels := range [...][]promname.Label{p.naming, p.optional} {
		for _, l := range labels {
			n += len(l.Name) + len(l.Value)
		}
	}
	return n
}

// parse returns slices that are valid until the next call.
func (f *filter) parse(spelling string) (parsedSeries, error) {
	if err := f.scratch.Parse(spelling); err != nil {
		return parsedSeries{}, err
	}
	p := parsedSeries{f.scratch.Name, f.scratch.Labels[:0], f.optional[:0]}
	for _, l := range f.scratch.Labels {
		switch action, err := f.labels.get(l.Name, f.rules.Label); {
		case err != nil:
			return parsedSeries{}, err
		case action == config.Include:
			p.naming = append(p.naming, l)
		case action == config.Optional:
			p.optional = append(p.optional, l)
		}
	}
	f.optional = p.optional
	return p, nil
}
