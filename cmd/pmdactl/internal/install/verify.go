package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// maxVerified bounds the metrics fetched to verify an install, and so the size of the request.
const maxVerified = 1000

// A fetchResult is the outcome of fetching an agent's metrics through pmcd.
type fetchResult struct {
	names           []string // all that it has
	metrics, values int
	faults          []error // of single metrics
}

// temporary marks a failure that may pass with time.
type temporary struct{ error }

// verify fetches the agent's metrics as a client would, until it gets values or the agent has clearly failed.
func (d *daemon) verify(ctx context.Context, agent *configured, timeout time.Duration) (p fetchResult, err error) {
	settled := poll(ctx, timeout, func() bool {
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

func (d *daemon) checkRunning(ctx context.Context, agent *configured) error {
	switch state, err := d.state(ctx, agent.Domain); {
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

func (d *daemon) fetch(ctx context.Context, agent *configured) (fetchResult, error) {
	names, err := d.names(ctx, agent.Leaves)
	if err != nil {
		return fetchResult{}, err
	}
	sample, err := d.Describe(ctx, names[:min(len(names), maxVerified)])
	if err != nil {
		return fetchResult{}, err
	}
	if len(names) == 0 {
		return fetchResult{}, temporary{fmt.Errorf("the agent has no metrics below %s", agent.Leaves[0].Name)}
	}
	ids := make([]pcp.PMID, len(sample))
	for i := range ids {
		if ids[i] = sample[i].Desc.PMID; sample[i].Err != nil { // It may have an id and no descriptor.
			ids[i], err = d.Lookup(ctx, names[i])
		}
		if err != nil {
			return fetchResult{}, temporary{fmt.Errorf("pmcd does not know %s: %w", names[i], err)}
		}
	}
	if !slices.ContainsFunc(ids, func(id pcp.PMID) bool { return id.Domain() == agent.Domain }) { // Some of its names may lead to other agents.
		return fetchResult{}, fmt.Errorf("the agent answers for the domain %d, not %d; change the domain in its source", ids[0].Domain(), agent.Domain)
	}
	result, err := d.Fetch(ctx, ids...)
	if err != nil {
		return fetchResult{}, err
	}
	p, pending := fetchResult{names: names, metrics: len(ids)}, false
	for i, v := range result.Vectors {
		if p.values += len(v.Instances); v.Code < 0 {
			p.faults = append(p.faults, fmt.Errorf("%s: %w", names[i], v.Code))
			pending = pending || v.Code == pcp.ErrAgain
		}
	}
	if p.values > 0 || len(p.faults) == 0 { // Tables may well be empty.
		return p, nil
	}
	if err = fmt.Errorf("no metric gave a value (%w)", p.faults[0]); pending {
		return p, temporary{err}
	}
	return p, err
}

// names lists the metrics that leaves stand for.
func (d *daemon) names(ctx context.Context, leaves []pmns.Leaf) ([]string, error) {
	var names []string
	for _, l := range leaves {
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
