package answer

import (
	"context"
	"errors"
	"slices"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Registry knows what a hub needs and a [Handler] cannot say.
type Registry interface {
	IsStarting() bool

	// UnusedID returns an id that no metric has. Fetching it refreshes all trees.
	UnusedID() pcp.PMID

	IsNumbered(pcp.InDomID) bool
	Counting(pcp.PMID) pdu.Counting

	// AsAdded turns the names that clients see into those that the author gave.
	AsAdded(pcp.InDomID, []pdu.Row)
}

// Describe answers a hub's request for all metadata. revision counts the changes
// to it, and registry may be nil.
func (a *Agent) Describe(ctx context.Context, registry Registry, known uint64, revision func() uint64) pdu.Message {
	if registry != nil && registry.IsStarting() {
		return &pdu.Error{Code: pcp.ErrAgain}
	}
	description, err := ask(ctx, a, guard.Metadata, func(ctx context.Context, known uint64) (*pdu.Description, error) {
		leaves, seen, err := a.walk(ctx, revision)
		if err == nil && seen != revision() { // as when the walk has refreshed a tree
			leaves, seen, err = a.walk(ctx, revision)
		}
		d := &pdu.Description{Revision: seen, Probe: pcp.NullPMID}
		if err != nil || seen == known {
			return d, err
		}
		return d, a.describe(ctx, registry, d, leaves)
	}, known)
	if err != nil {
		return &pdu.Error{Code: Code(err)}
	}
	return description
}

// walk returns all names, and the revision from before them, so that a change
// during the walk is not missed.
func (a *Agent) walk(ctx context.Context, revision func() uint64) (leaves []pcp.Leaf, before uint64, err error) {
	before = revision()
	if leaves, err = a.Handler.Leaves(ctx, ""); errors.Is(err, pcp.ErrName) {
		err = nil
	}
	return leaves, before, err
}

func (a *Agent) describe(ctx context.Context, registry Registry, d *pdu.Description, leaves []pcp.Leaf) error {
	if registry != nil {
		d.Probe = registry.UnusedID()
	}
	d.Labels = a.labelsOf(ctx, pcp.Subject{Level: pcp.LevelDomain})
	places, inDoms := make(map[pcp.PMID]int, len(leaves)), map[pcp.InDomID]bool{pcp.NullInDom: true}
	for _, leaf := range leaves {
		if i, seen := places[leaf.PMID]; seen {
			d.Metrics[i].Aliases = append(d.Metrics[i].Aliases, leaf.Name)
			continue
		}
		desc, err := a.Handler.Desc(ctx, leaf.PMID)
		if errors.Is(err, pcp.ErrPMID) {
			continue // It has gone since the walk.
		} else if err != nil {
			return err
		}
		desc = withDefaults(desc, leaf.PMID)
		subject := pcp.Subject{Level: pcp.LevelMetric, PMID: leaf.PMID}
		labels := slices.Clip(a.labelsOf(ctx, subject))
		for _, l := range a.labelsOf(ctx, pcp.Subject{Level: pcp.LevelCluster, PMID: leaf.PMID &^ pcp.MaxItem}) {
			if !slices.ContainsFunc(labels, func(own pcp.Label) bool { return own.Name() == l.Name() }) {
				labels = append(labels, l)
			}
		}
		places[leaf.PMID] = len(d.Metrics)
		d.Metrics = append(d.Metrics, pdu.MetricDescription{Name: leaf.Name, Desc: desc, Help: a.helpOf(ctx, subject), Labels: labels})
		if registry != nil {
			d.Metrics[len(d.Metrics)-1].Counting = registry.Counting(leaf.PMID)
		}

		if subject := (pcp.Subject{Level: pcp.LevelInDom, InDom: desc.InDom}); !inDoms[desc.InDom] {
			inDoms[desc.InDom] = true
			d.InDoms = append(d.InDoms, pdu.InDomDescription{
				ID: desc.InDom, Help: a.helpOf(ctx, subject), Labels: a.labelsOf(ctx, subject),
				Numbered: registry != nil && registry.IsNumbered(desc.InDom),
			})
		}
	}
	return nil
}

// labelsOf returns none for a failure, which must not cost the metric its values.
func (a *Agent) labelsOf(ctx context.Context, s pcp.Subject) pcp.Labels {
	if sets, err := a.Handler.Labels(ctx, s); err == nil && len(sets) > 0 {
		return sets[0].Labels
	}
	return nil
}

func (a *Agent) helpOf(ctx context.Context, s pcp.Subject) string {
	if help, _ := a.Handler.Help(ctx, s); help != "" || a.HelpFile == nil {
		return help
	}
	oneLine, long, _ := a.HelpFile.Metric(s.PMID)
	if s.Level == pcp.LevelInDom {
		oneLine, long, _ = a.HelpFile.InDom(s.InDom)
	}
	return oneLine + "\n" + long
}

// Rows answers a hub's request for the instances of a domain. registry may be nil.
func (a *Agent) Rows(ctx context.Context, registry Registry, inDom pcp.InDomID) pdu.Message {
	instances, err := ask(ctx, a, guard.Instances, a.Handler.Instances, pcp.InstanceQuery{InDom: inDom, ID: pcp.NoInstance})
	if err != nil {
		return &pdu.Error{Code: Code(err)}
	}
	rows := make([]pdu.Row, len(instances))
	for i, instance := range instances {
		rows[i] = pdu.Row{ID: instance.ID, Name: instance.Name}
	}
	if registry != nil {
		registry.AsAdded(inDom, rows)
	}
	return &pdu.Rows{Rows: rows}
}
