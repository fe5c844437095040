package ids

import (
	"errors"
	"slices"
)

var errNoCluster = errors.New("all 4091 clusters are taken by sources that still exist")

// SetConfigured says which sources exist now. When no cluster is free, any other
// source may lose its own. With nil, which means that nobody knows, none does.
func (l *Ledger) SetConfigured(names map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.configured, l.spare, l.spareListed = names, nil, false
}

// takeCluster returns the cluster next if any is free, and otherwise one that it
// takes from a source that is gone. The lock must be held.
func (l *Ledger) takeCluster(next int) (int, error) {
	if len(l.clusters.names) <= l.nextOverflow {
		return next, nil
	}
	if !l.spareListed {
		l.spare, l.spareListed = l.listSpare(), true
	}
	if len(l.spare) == 0 {
		return 0, errNoCluster
	}
	cluster := l.spare[0]
	l.spare = l.spare[1:]
	name := l.clusters.remove(cluster)
	delete(l.sources, name)
	if cluster < len(l.python) && l.python[cluster] != "" {
		l.displaced[cluster] = l.python[cluster]
	}
	l.log.Warn("no cluster is free, so one is taken from a source that is gone; older archives have other metrics under its ids",
		"cluster", cluster, "was", name)
	return cluster, nil
}

// listSpare returns the clusters of the sources that are gone, oldest first.
// Those that only the Python agent has served come before the rest.
func (l *Ledger) listSpare() []int {
	var unserved, served []int
	for cluster, name := range l.clusters.names {
		switch s := l.sources[name]; {
		case cluster == 0 || name == "" || l.configured == nil || l.configured[name]:
		case s == nil || len(s.metrics.names) == 0:
			unserved = append(unserved, cluster)
		default:
			served = append(served, cluster)
		}
	}
	return append(unserved, served...)
}

// adoptPythonSources gives the Python agent's sources their clusters, except for
// the clusters that have been taken from them. It reports whether that changed any.
func (l *Ledger) adoptPythonSources() bool {
	python := slices.Clone(l.python)
	for cluster, name := range l.displaced {
		if cluster < len(python) && python[cluster] == name {
			if python[cluster] = ""; cluster < len(l.clusters.names) {
				python[cluster] = l.clusters.names[cluster]
			}
		}
	}
	return l.clusters.adopt(python, l.nextOverflow+1)
}
