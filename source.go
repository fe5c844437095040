package pmda

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Source is a set of metrics with the callbacks that serve them: a [Scalar]
// from [Func], a [Group], a [Table], a [Queue] or a [Tree]. It is the unit of
// registration, and of failure.
//
// The callbacks of one source never overlap, but those of different sources
// may, so guard whatever they share. A callback's context carries the [Client]
// and a deadline, and must not be used after the callback returns.
//
// When a callback fails or panics, only its source's metrics fail. Clients see
// the [pcp.Error] or errno that the error wraps, [pcp.ErrAgain] for a timeout,
// and otherwise a general failure; the log has the rest. When one overruns
// [Agent.Timeout], its context is cancelled, and the source's metrics give
// ErrAgain, without further calls, until it returns.
type Source interface {
	// declare takes a snapshot of the source.
	declare() (*source, error)
}

// A source is a Source as the registry holds it.
type source struct {
	planned uint64 // the last plan that needed it
	job     int    // its place there

	collector collector
	guard     *guard.Guard
	metrics   []*metric

	// For a table:
	rows     rowSource
	declared *InDom
	inDom    *inDom

	tree *tree // for a Tree, which has no metrics
}

// A collector produces the values that a job wants.
type collector interface {
	collect(context.Context, *job) error
}

// A rowSource is the part of a table that does not depend on its row type.
type rowSource interface {
	open(*instcache.Cache, *ratelog.Log)
	close()
	list(ctx context.Context, asFetched bool) error // brings the cache up to date
	labels(context.Context) ([]pcp.LabelSet, error)
}

func newSource(c collector, metrics ...metric) (*source, error) {
	s := &source{collector: c, guard: &guard.Guard{Name: metrics[0].Name}, metrics: make([]*metric, len(metrics))}
	for i := range metrics {
		m := &metrics[i]
		m.source, m.column, s.metrics[i] = s, i, m
		if err := m.normalize(); err != nil {
			return nil, m.blame(err)
		}
	}
	return s, nil
}

func (m *metric) blame(err error) error { return fmt.Errorf("metric %q: %w", m.Name, err) }

func (s *source) refuse(reason string) error { return s.metrics[0].blame(errors.New(reason)) }

func (s *source) hasLabels() bool {
	return s.declared != nil && len(s.declared.Labels) > 0 ||
		slices.ContainsFunc(s.metrics, func(m *metric) bool { return len(m.Labels) > 0 })
}
