package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// MaxProbed is how many metrics to fetch at once to see whether an agent works. It bounds what that costs.
const MaxProbed = 1000

// A Probe is the outcome of fetching metrics through pmcd.
type Probe struct {
	Metrics, Values int
	Took            time.Duration
	Faults          []pmcd.Metric // each with its error
}

// Probe fetches the named metrics as a client would, and adds the outcome to p. It returns their descriptors.
func (d *PMCD) Probe(ctx context.Context, names []string, p *Probe) ([]pmcd.Metric, error) {
	metrics, err := d.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	var fetched []pmcd.Metric
	var ids []pcp.PMID
	for _, m := range metrics {
		if m.Err != nil {
			p.Faults = append(p.Faults, m)
		} else if m.Desc.Type != pcp.TypeUnsupported {
			fetched, ids = append(fetched, m), append(ids, m.Desc.PMID)
		}
	}
	began := time.Now()
	result, err := d.Fetch(ctx, ids...)
	if err != nil {
		return nil, err
	}
	p.Metrics, p.Took = p.Metrics+len(metrics), p.Took+time.Since(began)
	for i, v := range result.Vectors {
		if p.Values += len(v.Instances); v.Code < 0 {
			p.Faults = append(p.Faults, pmcd.Metric{Name: fetched[i].Name, Err: v.Code})
		}
	}
	return metrics, nil
}

// A fetchResult is what an install has learnt of the agent that it started.
type fetchResult struct {
	Probe
	names []string // all that it has
}

// temporary marks a failure that may pass with time.
type temporary struct{ error }

// verify fetches the agent's metrics as a client would, until it gets values or the agent has clearly failed.
func (d *PMCD) verify(ctx context.Context, agent *Agent, timeout time.Duration) (p fetchResult, err error) {
	settled := retry.Until(ctx, timeout, func() bool {
		if err = d.checkRunning(ctx, agent); err == nil {
			p, err = d.fetch(ctx, agent)
			// If the agent died during the fetch, that is the more useful error.
			if after := d.checkRunning(ctx, agent); after != nil {
				err = after
			}
		}
		return !errors.As(err, new(temporary))
	})
	if !settled {
		return p, fmt.Errorf("%w after %v; if it needs longer, raise --wait", err, timeout)
	}
	return p, err
}

func (d *PMCD) checkRunning(ctx context.Context, agent *Agent) error {
	switch state, err := d.State(ctx, agent.Domain); {
	case state == Starting:
		return temporary{errors.New("the agent is still starting")}
	case state == Down && len(agent.Command) == 0:
		return fmt.Errorf("pmcd cannot connect to %s; the service must be listening, and PCP's user able to open its socket", agent.Channel())
	case state == Down:
		return errors.New("the agent did not start under pmcd, or has died")
	default:
		return err
	}
}

func (d *PMCD) fetch(ctx context.Context, agent *Agent) (p fetchResult, err error) {
	if p.names, err = d.MetricsOf(ctx, agent); err != nil {
		return p, err
	} else if len(p.names) == 0 {
		return p, temporary{fmt.Errorf("the agent has no metrics below %s", agent.Leaves[0].Name)}
	}
	metrics, err := d.Probe(ctx, p.names[:min(len(p.names), MaxProbed)], &p.Probe)
	if err != nil {
		return p, err
	}
	if schemaOf(metrics, agent.Domain) == nil { // Some of its names may lead to other agents, but not all.
		if id, err := d.Lookup(ctx, p.names[0]); err != nil {
			return p, temporary{fmt.Errorf("pmcd does not know %s: %w", p.names[0], err)}
		} else if id.Domain() != agent.Domain {
			return p, fmt.Errorf("the agent answers for the domain %d, not %d; change the domain in its source", id.Domain(), agent.Domain)
		}
	}
	if p.Values > 0 || len(p.Faults) == 0 { // Tables may well be empty.
		return p, nil
	}
	err = fmt.Errorf("no metric gave a value (%s: %w)", p.Faults[0].Name, p.Faults[0].Err)
	if slices.ContainsFunc(p.Faults, func(m pmcd.Metric) bool { return errors.Is(m.Err, pcp.ErrAgain) }) {
		return p, temporary{err}
	}
	return p, err
}

// MetricsOf lists the names of an agent's metrics.
func (d *PMCD) MetricsOf(ctx context.Context, agent *Agent) ([]string, error) {
	var names []string
	for _, l := range agent.Leaves {
		if !l.Dynamic {
			names = append(names, l.Name)
			continue
		}
		below, err := d.Traverse(ctx, l.Name)
		if err != nil && !pmcd.IsRefusal(err) {
			return nil, err
		}
		// pmcd lists an empty root as though it were a metric, which it may also be.
		if len(below) == 1 && below[0] == l.Name {
			if id, err := d.Lookup(ctx, l.Name); err != nil || id.Domain() > pcp.MaxDomain {
				continue
			}
		}
		names = append(names, below...)
	}
	return names, nil
}

// describe returns the metrics that pmcd lists for an agent.
func (d *PMCD) describe(ctx context.Context, agent *Agent) ([]pmcd.Metric, error) {
	names, err := d.MetricsOf(ctx, agent)
	if err != nil {
		return nil, err
	}
	return d.Describe(ctx, names)
}
