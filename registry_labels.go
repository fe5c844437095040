package pmda

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/pcp"
)

// SetAgentLabels replaces the labels that all of the agent's metrics have, and
// tells running clients. The "agent" label is always there, and cannot be set.
func (r *Registry) SetAgentLabels(labels pcp.Labels) error {
	if slices.ContainsFunc(labels, isAgentLabel) {
		return errors.New(`pmda: labels of the agent: "agent" is always the agent's name`)
	}
	if err := append(slices.Clip(labels), pcp.NewLabel(agentLabel, "")).Validate(); err != nil {
		return fmt.Errorf("pmda: labels of the agent: %w", err)
	}
	return r.setLabels("the agent", labels, func(own pcp.Labels) bool {
		r.agentLabels = own
		return true
	})
}

// SetClusterLabels replaces the labels of the metrics whose [FixedID] is in a
// cluster, and tells running clients.
func (r *Registry) SetClusterLabels(cluster int, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprint("cluster ", cluster), labels, func(own pcp.Labels) bool {
		if cluster < 0 || cluster > pcp.MaxCluster {
			return false
		}
		if r.clusterLabels == nil {
			r.clusterLabels = map[int]pcp.Labels{}
		}
		r.clusterLabels[cluster] = own
		return true
	})
}

// SetInDomLabels replaces the labels of the registered instance domain called
// name, and tells running clients.
func (r *Registry) SetInDomLabels(name string, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprintf("instance domain %q", name), labels, func(own pcp.Labels) bool {
		d := r.inDoms[name]
		if d != nil {
			d.labels = own
		}
		return d != nil
	})
}

// SetMetricLabels replaces the labels of the registered metric called name, and
// tells running clients.
func (r *Registry) SetMetricLabels(name string, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprintf("metric %q", name), labels, func(own pcp.Labels) bool {
		m := r.names.leaves[name]
		if m != nil {
			m.Labels = own
		}
		return m != nil
	})
}

func (r *Registry) setLabels(subject string, labels pcp.Labels, set func(own pcp.Labels) (exists bool)) error {
	if err := labels.Validate(); err != nil {
		return fmt.Errorf("pmda: labels of %s: %w", subject, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !set(slices.Clone(labels)) {
		return fmt.Errorf("pmda: labels: there is no %s", subject)
	}
	r.LabelsChanged()
	return nil
}

// Labels implements [Handler].
func (r *Registry) Labels(ctx context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	if s.Level == pcp.LevelInstances {
		return r.instanceLabels(ctx, s.InDom)
	}
	if _, _, err := r.enter(ctx); err != nil {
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
	s, err := r.survey(ctx, id)
	if errors.Is(err, pcp.ErrInDom) {
		return nil, nil // an error would cost the client its labels at every level
	} else if err != nil {
		return nil, err
	}
	byTable := make([][]pcp.LabelSet, len(s.tables))
	succeeded, err := r.visit(ctx, s, guard.Labels, func(ctx context.Context, i int) (err error) {
		byTable[i], err = s.tables[i].rows.labels(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	sets := byTable[succeeded[0]]
	for _, i := range succeeded[1:] {
		sets = mergeLabelSets(sets, byTable[i])
	}
	return sets, nil
}

// mergeLabelSets adds more to sets. Where both label an instance, sets wins.
func mergeLabelSets(sets, more []pcp.LabelSet) []pcp.LabelSet {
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
				sets[i].Labels = append(sets[i].Labels, l)
			}
		}
	}
	return sets
}
