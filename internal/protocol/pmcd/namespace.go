package pmcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/pcp"
)

// A Namespace is what pmcd knows of an agent's names without asking it. The
// zero value leaves all names to the peer, which lists them below the empty one.
type Namespace struct {
	Static  []pcp.Leaf
	Dynamic []string // the roots of the subtrees that the agent serves
}

// IsZero reports whether all names are left to the peer.
func (ns Namespace) IsZero() bool { return len(ns.Static)+len(ns.Dynamic) == 0 }

// Roots returns the names below which the peer is asked.
func (ns Namespace) Roots() []string {
	if ns.IsZero() {
		return []string{""}
	}
	return ns.Dynamic
}

// Namespace returns the names that c resolves without asking.
func (c *Client) Namespace() Namespace { return c.namespace }

// A Metric is a name with its descriptor, or with the reason that it has none.
type Metric struct {
	Name string
	Desc pcp.Desc // with Err, just the PMID is set, which may be null
	Err  error
}

// Metric describes the metric with a static or dynamic name.
func (c *Client) Metric(ctx context.Context, name string) (pcp.Desc, error) {
	static := c.namespace.Static
	if i := slices.IndexFunc(static, func(l pcp.Leaf) bool { return l.Name == name }); i >= 0 {
		return c.Desc(ctx, static[i].PMID)
	}
	if !slices.ContainsFunc(c.namespace.Roots(), func(root string) bool { return ident.Within(name, root) }) {
		return pcp.Desc{}, pcp.ErrName
	}
	id, err := c.Lookup(ctx, name)
	if err != nil {
		return pcp.Desc{}, err
	}
	return c.Desc(ctx, id)
}

// Metrics describes every metric at or below prefix, static ones first. A
// subtree that the peer refuses to list counts as empty.
func (c *Client) Metrics(ctx context.Context, prefix string) ([]Metric, error) {
	var metrics []Metric
	for _, leaf := range c.namespace.Static {
		if ident.Within(leaf.Name, prefix) {
			metrics = append(metrics, Metric{Name: leaf.Name, Desc: pcp.Desc{PMID: leaf.PMID}})
		}
	}
	for _, root := range c.namespace.Roots() {
		if ident.Within(prefix, root) {
			root = prefix
		} else if !ident.Within(root, prefix) {
			continue
		}
		names, err := c.Traverse(ctx, root)
		if err != nil && !IsRefusal(err) {
			return nil, fmt.Errorf("listing the names below %q: %w", root, err)
		}
		for _, name := range names {
			id, err := c.Lookup(ctx, name)
			metrics = append(metrics, Metric{Name: name, Desc: pcp.Desc{PMID: id}, Err: err})
		}
	}
	for i := range metrics {
		m := &metrics[i]
		if m.Err == nil {
			var desc pcp.Desc
			if desc, m.Err = c.Desc(ctx, m.Desc.PMID); m.Err == nil {
				m.Desc = desc
			}
		}
		if IsDrop(m.Err) {
			return nil, m.Err
		}
	}
	return metrics, nil
}

// UnknownName is a legal name that no agent is expected to have.
const UnknownName = "no_such_metric_0"

// ErrStarting is AwaitStart's error for an agent that is still starting at the time limit.
var ErrStarting = errors.New("the agent is still starting")

// AwaitStart returns once the agent is ready and has finished starting. It asks about
// something unknown, to which an agent that is starting answers "try again".
func (c *Client) AwaitStart(ctx context.Context, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	for range (refresh.Backoff{Shortest: time.Millisecond, Longest: 100 * time.Millisecond}).Tries(ctx) {
		err := c.probe(ctx)
		switch {
		case IsDrop(err):
			return err
		case !errors.Is(err, pcp.ErrAgain):
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%w after %v", ErrStarting, limit)
		}
	}
	return context.Cause(ctx)
}

// probe makes only requests that a real pmcd might, as others crash some agents.
func (c *Client) probe(ctx context.Context) (err error) {
	switch ns := c.namespace; {
	case ns.IsZero():
		_, err = c.Lookup(ctx, UnknownName)
	case len(ns.Static) > 0:
		_, err = c.Desc(ctx, UnknownPMID(ns.Static[0].PMID.Domain()))
	default:
		_, err = c.Lookup(ctx, ns.Dynamic[0]+"."+UnknownName)
	}
	return err
}

// UnknownPMID returns an id in domain that no agent is expected to use.
func UnknownPMID(domain int) pcp.PMID { return pcp.NewPMID(domain, pcp.MaxCluster, pcp.MaxItem-1) }
