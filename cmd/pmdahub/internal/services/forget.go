package services

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// DefaultForget is how long a service may be gone before it is forgotten.
const DefaultForget = 7 * 24 * time.Hour

const (
	// firstSweep counts the saved instances of the services that have not come back.
	firstSweep = time.Minute

	// giveWayAfter is how long nobody must have asked for an unlisted metric before a new one may have its room.
	giveWayAfter = time.Hour
)

var errForgotten = errors.New("root has had the service forgotten")

// Forget takes a service out of the listings, frees what it held, and lets its metrics
// return in other shapes. It drops the service's processes, which will connect again.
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
	s.goneSince = time.Unix(1, 0) // So it is still forgotten after a restart.
	s.chargeTo(nil)
	s.namesChanged()
	t.mu.Unlock()

	s.totals.sweep(nil)
	s.saveNow()
	t.opts.Logger.Info("service forgotten at root's wish", "service", s.name, "released", release)
	for _, p := range dropped {
		p.source.Close(errForgotten)
		p.quota.Close()
	}
	go s.trimInstances(true) // It may have to read large files.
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
	isGone := len(s.processes) == 0
	forgotten := isGone && s.goneSince.Before(cutoff) && s.user != nil
	if forgotten {
		for _, m := range s.metrics {
			if m.state == listed {
				m.state, m.used = unlisted, time.Now()
			}
		}
		s.chargeTo(nil)
		s.namesChanged()
	}
	// The times at which unlisted metrics were fetched are saved only here.
	changed := forgotten || slices.ContainsFunc(s.metrics, func(m *metric) bool { return m.state != listed })
	s.removeUnused(cutoff)
	unused, totalled := s.removeUnusedInDoms(), s.metrics
	t.mu.Unlock()

	if forgotten {
		t.opts.Logger.Info("service forgotten", "service", s.name, "after", t.opts.Forget)
		totalled = nil
	}
	s.totals.sweep(totalled)
	if changed || len(unused) > 0 {
		s.saveNow()
	}
	for _, d := range unused {
		d.cache.Delete()
	}
	if isGone {
		s.trimInstances(forgotten)
	}
}

// trimInstances keeps the inactive instances within the service's quota, or forgets them all.
func (s *service) trimInstances(all bool) {
	s.table.mu.Lock()
	inDoms := slices.Collect(maps.Values(s.inDoms))
	s.table.mu.Unlock()
	for _, d := range inDoms {
		d.cache.Trim(all)
	}
}

// makeRoom lets names that no listing shows give way to new ones of the same user, if
// there is not room for both. Those that a pmlogger may know stay. It needs the table's lock.
func (s *service) makeRoom(needed quota.Amount) {
	for _, other := range slices.Concat([]*service{s}, s.table.sortedServices()) {
		if needed[quota.Names] <= max(s.quota.Room(quota.Names), 0) && needed[quota.Text] <= max(s.quota.Room(quota.Text), 0) {
			return
		}
		if (other.user == s.user || other.user == nil) && !other.isRecorded() && other.removeUnused(time.Now().Add(-giveWayAfter)) {
			other.saveSoon()
		}
	}
}

// removeUnused removes the unlisted metrics that nobody has asked for since the cutoff.
// It needs the table's lock.
func (s *service) removeUnused(cutoff time.Time) bool {
	return s.removeMetrics(func(m *metric) bool {
		inView := func(p *Process) bool { return p.view != nil && p.view.bindings[m] != nil }
		return m.state != listed && m.used.Before(cutoff) && !slices.ContainsFunc(s.processes, inView)
	})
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
			s.catalog.ForgetInDom(key)
			s.setHelp(&d.help, "")
			unused = append(unused, d)
		}
	}
	return unused
}
