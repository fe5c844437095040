package status

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// A querier asks pmcd about one agent.
type querier struct {
	*install.PMCD
	state    install.State
	names    []string // the agent's metrics, sorted; none unless it answers
	recorded install.RecordedNames
}

func (q *querier) list(ctx context.Context, agent *install.Agent) (err error) {
	if q.state, err = q.State(ctx, agent.Domain); q.state == install.Running || q.state == install.Starting {
		q.names, err = q.MetricsOf(ctx, agent)
		slices.Sort(q.names)
	}
	return err
}

// prefixesOf returns each prefix below which the agent has all of the last names.
func (q *querier) prefixesOf(lastNames ...string) (prefixes []string) {
	for _, name := range q.names {
		prefix, found := strings.CutSuffix(name, "."+lastNames[0])
		lacks := func(last string) bool {
			_, has := slices.BinarySearch(q.names, prefix+"."+last)
			return !has
		}
		if found && !slices.ContainsFunc(lastNames, lacks) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// controlPrefix returns ROOT.control if the agent has those names there.
// Further down, they could be a service's or a source's own.
func (q *querier) controlPrefix(lastNames ...string) (prefix string, found bool) {
	for _, prefix := range q.prefixesOf(lastNames...) {
		if _, below, _ := strings.Cut(prefix, "."); below == publish.Control {
			return prefix, true
		}
	}
	return "", false
}

func text(v pcp.Value) string {
	s, _ := pcp.As[string](v)
	return s
}

func number(v pcp.Value) float64 {
	x, _ := v.Float64()
	return x
}

// dialForAgent returns a connection to pmcd, which the caller closes, and the named agent.
func dialForAgent(ctx context.Context, site *install.Site, name string) (*install.PMCD, *install.Agent, error) {
	agents, err := site.Agents()
	i := slices.IndexFunc(agents, func(a *install.Agent) bool { return a.Name == name })
	if i < 0 {
		return nil, nil, cmp.Or(err, site.NotInstalled(name))
	}
	conn, err := site.Dial(ctx)
	return conn, agents[i], err
}
