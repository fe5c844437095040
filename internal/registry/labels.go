package registry

import (
	"context"
	"slices"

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
		list, err := instanceLabels(ctx, r, s.InDom, func() *labelList { return new(labelList) })
		return list.sets, err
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
