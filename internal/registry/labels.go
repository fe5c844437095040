package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/pmdago/pmda/internal/client"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/pcp"
)

// SetAgentLabels replaces the labels of the whole agent.
func (r *Registry) SetAgentLabels(labels pcp.Labels) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agentLabels = labels
}

// SetClusterLabels replaces the labels of a cluster, if its number is in range.
func (r *Registry) SetClusterLabels(cluster int, labels pcp.Labels) (found bool) {
	if cluster < 0 || cluster > pcp.MaxCluster {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clusterLabels == nil {
		r.clusterLabels = map[int]pcp.Labels{}
	}
	r.clusterLabels[cluster] = labels
	return true
}

// SetInDomLabels replaces the labels of an instance domain, if it is registered.
func (r *Registry) SetInDomLabels(name string, labels pcp.Labels) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.inDoms[name]
	if d != nil {
		d.labels = labels
	}
	return d != nil
}

// SetMetricLabels replaces the labels of a metric, if it is registered.
func (r *Registry) SetMetricLabels(name string, labels pcp.Labels) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.names.leaves[name]
	if m != nil {
		m.Labels = labels
	}
	return m != nil
}

// Labels implements answer.Handler.
func (r *Registry) Labels(ctx context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	if s.Level == pcp.LevelInstances {
		return r.instanceLabels(ctx, s.InDom)
	}
	if _, _, err := r.begin(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var labels pcp.Labels
	switch s.Level {
	case pcp.LevelDomain:
		labels = r.agentLabels
	case pcp.LevelCluster:
		labels = r.clusterLabels[s.PMID.Cluster()]
	case pcp.LevelInDom:
		if d := r.inDom(s.InDom); d != nil {
			labels = d.labels
		}
	case pcp.LevelMetric:
		if m := r.byID[r.localID(s.PMID)]; m != nil {
			labels = m.Labels
		}
	default:
	}
	if len(labels) == 0 {
		return nil, nil
	}
	return []pcp.LabelSet{{Instance: pcp.NoInstance, Labels: slices.Clone(labels)}}, nil
}

func (r *Registry) instanceLabels(ctx context.Context, id pcp.InDomID) ([]pcp.LabelSet, error) {
	if id == pcp.NullInDom {
		return nil, nil
	}
	d, err := r.findInDom(ctx, id)
	if errors.Is(err, pcp.ErrInDom) {
		return nil, nil // An error would cost the client its labels at every level.
	} else if err != nil {
		return nil, err
	}
	byTable := make([][]pcp.LabelSet, len(d.tables))
	succeeded, err := r.callTables(ctx, d, guard.Labels, func(ctx context.Context, i int) (err error) {
		byTable[i], err = d.tables[i].Rows.Labels(ctx)
		return err
	})
	var sets []pcp.LabelSet
	for _, i := range succeeded {
		sets = mergeLabelSets(sets, byTable[i])
	}
	if earlier := d.history.Labels(client.From(ctx)); len(earlier) > 0 {
		sets = withGoneLabels(sets, earlier)
	}
	if len(sets) == 0 {
		return nil, err
	}
	return sets, nil
}

// withGoneLabels adds to sets the earlier labels of the instances that it lacks.
func withGoneLabels(sets []pcp.LabelSet, earlier [][]pcp.LabelSet) []pcp.LabelSet {
	present := make(map[int32]bool, len(sets))
	for _, set := range sets {
		present[set.Instance] = true
	}
	var gone []pcp.LabelSet
	for _, list := range earlier {
		gone = mergeLabelSets(gone, slices.DeleteFunc(slices.Clone(list), func(set pcp.LabelSet) bool { return present[set.Instance] }))
	}
	return append(sets, gone...)
}

// mergeLabelSets adds more to sets. Where both label an instance, sets wins.
func mergeLabelSets(sets, more []pcp.LabelSet) []pcp.LabelSet {
	if len(sets) == 0 {
		return more
	}
	place := make(map[int32]int, len(sets))
	for i, set := range sets {
		place[set.Instance] = i
	}
	for _, set := range more {
		i, ok := place[set.Instance]
		if !ok {
			sets = append(sets, set)
			continue
		}
		for _, l := range set.Labels {
			if !slices.ContainsFunc(sets[i].Labels, func(have pcp.Label) bool { return have.Name() == l.Name() }) {
				sets[i].Labels = append(slices.Clip(sets[i].Labels), l)
			}
		}
	}
	return sets
}
