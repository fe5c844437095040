package pmda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/pcp"
)

// SetAgentLabels replaces the labels that all of the agent's metrics have, and
// tells running clients. The "agent" label is always there, and cannot be set.
func (r *Registry) SetAgentLabels(labels pcp.Labels) error {
	if answer.HasAgentLabel(labels) {
		return errors.New(`pmda: labels of the agent: "agent" is always the agent's name`)
	}
	if err := append(slices.Clip(labels), pcp.NewLabel(answer.AgentLabel, "")).Validate(); err != nil {
		return fmt.Errorf("pmda: labels of the agent: %w", err)
	}
	return r.setLabels("the agent", pcp.LevelDomain, 0, "", labels)
}

// SetClusterLabels replaces the labels of the metrics whose [FixedID] is in a
// cluster, and tells running clients.
func (r *Registry) SetClusterLabels(cluster int, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprint("cluster ", cluster), pcp.LevelCluster, cluster, "", labels)
}

// SetInDomLabels replaces the labels of the registered instance domain called
// name, and tells running clients.
func (r *Registry) SetInDomLabels(name string, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprintf("instance domain %q", name), pcp.LevelInDom, 0, name, labels)
}

// SetMetricLabels replaces the labels of the registered metric called name, and
// tells running clients.
func (r *Registry) SetMetricLabels(name string, labels pcp.Labels) error {
	return r.setLabels(fmt.Sprintf("metric %q", name), pcp.LevelMetric, 0, name, labels)
}

func (r *Registry) setLabels(subject string, level pcp.Level, cluster int, name string, labels pcp.Labels) error {
	if err := labels.Validate(); err != nil {
		return fmt.Errorf("pmda: labels of %s: %w", subject, err)
	}
	if !r.inner().SetLabels(level, cluster, name, slices.Clone(labels)) {
		return fmt.Errorf("pmda: labels: there is no %s", subject)
	}
	r.LabelsChanged()
	return nil
}
