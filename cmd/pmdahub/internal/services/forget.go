package services

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// DefaultForget is how long a service may be gone before it is forgotten.
const DefaultForget = 7 * 24 * time.Hour

var errForgotten = errors.New("root has had the service forgotten")

// Forget takes a service out of the listings, and lets its metrics return in other
// shapes. It drops the service's processes, which will connect again.
func (t *Table) Forget(name string) error { return t.forget(name, false) }

// Release is Forget that also lets another user take the name.
func (t *Table) Release(name string) error { return t.forget(name, true) }

func (t *Table) forget(name string, release bool) error {
	t.mu.Lock()
	s := t.services[publish.Component(name)]
	t.mu.Unlock()
	if s == nil {
		return fmt.Errorf("there is no service %.200q: %w", name, pcp.ErrBadStore)
	}
	s.declaring.Lock()
	defer s.declaring.Unlock()

	t.mu.Lock()
	dropped := s.processes
	s.processes = nil
	s.chooseServing()
	for _, m := range s.metrics {
		m.state, m.used = replaceable, time.Now()
	}
	if release {
		s.owner = noOwner
	}
	t.mu.Unlock()

	s.saveNow()
	t.opts.NamesChanged()
	t.opts.Logger.Info("service forgotten at root's wish", "service", s.name, "released", release)
	for _, p := range dropped {
		p.source.Close(errForgotten)
	}
	return nil
}

func (t *Table) sweepInterval() time.Duration { return min(t.opts.Forget/4, time.Hour) }

// sweep forgets what has been gone for long enough.
func (t *Table) sweep() {
	t.mu.Lock()
	all := t.sortedServices()
	t.mu.Unlock()
	for _, s := range all {
		s.sweep(time.Now().Add(-t.opts.Forget))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sweeper != nil {
		t.sweeper.Reset(t.sweepInterval())
	}
}

// sweep works in two steps. A service that has been gone since the cutoff is only
// unlisted. A metric is removed when no client has fetched it for as long again, so
// no running pmlogger can be logging it.
func (s *service) sweep(cutoff time.Time) {
	t := s.table
	s.declaring.Lock()
	defer s.declaring.Unlock()

	t.mu.Lock()
	if t.sweeper == nil {
		t.mu.Unlock()
		return
	}
	forgotten := len(s.processes) == 0 && s.goneSince.Before(cutoff) && s.isListed()
	for _, m := range s.metrics {
		if forgotten && m.state == listed {
			m.state, m.used = unlisted, time.Now()
		}
	}
	// The times at which unlisted metrics were fetched are saved only here.
	changed := slices.ContainsFunc(s.metrics, func(m *metric) bool { return m.state != listed })
	s.removeMetrics(func(m *metric) bool {
		inView := func(p *Process) bool { return p.view != nil && p.view.bindings[m] != nil }
		return m.state != listed && m.used.Before(cutoff) && !slices.ContainsFunc(s.processes, inView)
	})
	unused := s.removeUnusedInDoms()
	t.mu.Unlock()

	if forgotten {
		t.opts.NamesChanged()
		t.opts.Logger.Info("service forgotten", "service", s.name, "after", t.opts.Forget)
	}
	if changed || len(unused) > 0 {
		s.saveNow()
		s.deleteFiles(unused)
	}
}

// isListed needs the table's lock.
func (s *service) isListed() bool {
	return slices.ContainsFunc(s.metrics, func(m *metric) bool { return m.state == listed })
}

// removeUnusedInDoms needs the table's lock.
func (s *service) removeUnusedInDoms() (unused []*inDom) {
	used := map[*inDom]bool{}
	for _, m := range s.metrics {
		used[m.inDom] = true
	}
	for key, d := range s.inDoms {
		if !used[d] {
			delete(s.inDoms, key)
			delete(s.table.inDoms, d.id)
			unused = append(unused, d)
		}
	}
	return unused
}
