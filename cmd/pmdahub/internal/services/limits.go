package services

import (
	"cmp"
	"fmt"
	"slices"
)

// Limits keep one service or user from using up the hub. A zero field has the
// default, which docs/hub.md states.
type Limits struct {
	// For a service. Metrics counts aliases, and names that are only remembered.
	Metrics, Instances, ReplyBytes int

	// For a user.
	Names, Connections, UserMetrics, UserInstances int

	// Recorded is the metrics that the recorded services have together. pmlogger
	// fetches them in one request, in which pmcd takes about 16,000.
	Recorded int
}

// Limits on the names of one metric.
const (
	maxNameDepth = 32
	maxAliases   = 16
)

// Limits on text, in bytes.
const (
	maxMetricName   = 1024
	maxInstanceName = 4096
	maxHelp         = 4096
	maxLabels       = 4096 // of one metric or instance domain, or the whole process
)

func (l Limits) withDefaults() Limits {
	return Limits{
		Metrics: cmp.Or(l.Metrics, 10_000), Instances: cmp.Or(l.Instances, 1_000_000), ReplyBytes: cmp.Or(l.ReplyBytes, 64<<20),
		Names: cmp.Or(l.Names, 1_000), Connections: cmp.Or(l.Connections, 2_000),
		UserMetrics: cmp.Or(l.UserMetrics, 200_000), UserInstances: cmp.Or(l.UserInstances, 5_000_000),
		Recorded: cmp.Or(l.Recorded, 10_000),
	}
}

// metricLimit gives recorded services equal shares, so that one cannot crowd out another.
func (t *Table) metricLimit(service string) int {
	if slices.Contains(t.opts.Record, service) {
		return min(t.opts.Limits.Metrics, t.opts.Limits.Recorded/len(t.opts.Record))
	}
	return t.opts.Limits.Metrics
}

// usage is what one user holds.
type usage struct{ names, metrics, connections int }

// usageOf needs the lock.
func (t *Table) usageOf(uid int) (u usage) {
	for _, s := range t.services {
		if s.owner == uid {
			u.names, u.metrics = u.names+1, u.metrics+len(s.byName)
		}
		for _, p := range s.processes {
			if p.who.User.UID == uid {
				u.connections++
			}
		}
	}
	return u
}

// checkRoomFor needs the lock.
func (t *Table) checkRoomFor(who Publisher, newName bool) error {
	switch u, limits := t.usageOf(who.User.UID), t.opts.Limits; {
	case newName && u.names >= limits.Names:
		return fmt.Errorf("%v has %d names already: %w", who.User, u.names, ErrLimit)
	case u.connections >= limits.Connections:
		return fmt.Errorf("%v has %d connections already: %w", who.User, u.connections, ErrLimit)
	}
	return nil
}
