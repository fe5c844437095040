package registry

import (
	"context"
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// SetLabels replaces the labels of the agent, of a cluster, or of the instance domain or
// metric with a name. It reports whether there is such a thing.
func (r *Registry) SetLabels(level pcp.Level, cluster int, name string, labels pcp.Labels) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch d, m := r.inDoms[name], r.names.leaves[name]; {
	case level == pcp.LevelDomain:
		r.agentLabels = labels
	case level == pcp.LevelCluster && 0 <= cluster && cluster <= pcp.MaxCluster:
		if r.clusterLabels == nil {
			r.clusterLabels = map[int]pcp.Labels{}
		}
		r.clusterLabels[cluster] = labels
	case level == pcp.LevelInDom && d != nil:
		d.labels = labels
	case level == pcp.LevelMetric && m != nil:
		m.Labels = labels
	default:
		return false
	}
	return true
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
