package launch

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// ErrNoNames is the error for an agent whose metrics cannot be found.
var ErrNoNames = errors.New("the agent lists no metrics: register some or, if its names are static, give its namespace file with --pmns")

// An Identity is what a trial run tells about an agent.
type Identity struct {
	Name      string // its "agent" label, or else from its file's name
	Domain    int
	Roots     []string       // the first components of its names
	Namespace pmcd.Namespace // zero if the agent serves all its names itself
	Metrics   []pmcd.Metric
	NotReady  bool // its line in pmcd.conf needs this keyword
}

// Identify runs agent briefly to learn who it is. Errors carry its log.
func Identify(ctx context.Context, agent string, o Options) (id Identity, err error) {
	a, err := Open(ctx, agent, o)
	if err != nil {
		return Identity{}, err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	c, err := a.Client(ctx, nil)
	if err == nil {
		id, err = a.Identify(ctx, c)
	}
	if err == nil && !id.NotReady {
		id.NotReady, err = a.AnnouncesReady(ctx)
	}
	return id, a.Explain(err)
}

// AnnouncesReady reports whether a Go agent on a pipe needs pmcd.conf's notready
// keyword. It shows that only while nobody asks anything, so this restarts it.
// Call it after [Agent.Client].
func (a *Agent) AnnouncesReady(ctx context.Context) (bool, error) {
	if a.Program.Language != Go || a.socket != nil || a.o.NotReady {
		return a.o.NotReady, nil
	}
	a.Stop()
	conn, err := a.Start(ctx)
	if err != nil {
		return false, err
	}
	err = conn.Idle(ctx, a.startup)
	return conn.Stats().UnaskedReady, err
}

// OwnsFlagD reports whether a Go agent gives -d a meaning of its own, in which
// case its usage lists --domain alone.
func (a *Agent) OwnsFlagD(ctx context.Context) (bool, error) {
	if !a.Program.TakesLongFlags() {
		return false, nil
	}
	usage, err := a.Usage(ctx)
	return strings.Contains(usage, "\n  --domain "), err
}

// Identify asks the running agent who it is, through a client of it.
func (a *Agent) Identify(ctx context.Context, c *pmcd.Client) (Identity, error) {
	metrics, err := c.Metrics(ctx, "")
	if err != nil {
		return Identity{}, err
	}
	known := slices.IndexFunc(metrics, func(m pmcd.Metric) bool { return m.Desc.PMID != pcp.NullPMID })
	if known < 0 {
		return Identity{}, ErrNoNames
	}
	first := metrics[known].Desc.PMID
	id := Identity{Name: a.Program.Name, Domain: first.Domain(), Namespace: a.namespace, Metrics: metrics}
	for _, m := range metrics {
		if root, _, _ := strings.Cut(m.Name, "."); !slices.Contains(id.Roots, root) {
			id.Roots = append(id.Roots, root)
		}
	}
	if id.Name == "" {
		id.Name = id.Roots[0]
	}
	sets, err := c.Labels(ctx, pcp.Subject{Level: pcp.LevelDomain, PMID: first})
	if pmcd.IsDrop(err) {
		return Identity{}, err
	}
	for _, set := range sets {
		for _, label := range set.Labels() {
			if label.Name() == "agent" && label.Text() != "" {
				id.Name = label.Text()
			}
		}
	}
	id.NotReady = a.o.NotReady || a.conn.Stats().UnaskedReady
	return id, nil
}
