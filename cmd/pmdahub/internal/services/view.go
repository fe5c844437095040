package services

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// A view is what one description of a process means for the table's metrics.
type view struct {
	bindings map[*metric]*binding
	byOwnID  map[pcp.PMID]*binding
	numbered map[pcp.InDomID]bool
	labels   pcp.Labels // of the whole process
	bytes    int        // of memory, about
}

// A binding says how one process supplies one metric.
type binding struct {
	metric *metric
	name   string   // the metric's first
	own    pcp.Desc // as the process has it
	help   string
	labels pcp.Labels
	inDom  *pdu.InDomDescription // never nil

	counting  pdu.Counting
	histogram *histogramMetrics // nil unless the metric is that part of one
	part      histogram.Part

	// mapping is nil if neither side has instances. If only the process has, the
	// metric takes the value of the instance without a name.
	mapping *mapping

	last *translation // guarded by the process's lock
}

var errNoMetrics = fmt.Errorf("the process has no metrics yet: %w", pcp.ErrAgain)

// describe brings the view up to date. It needs the process's lock.
func (p *Process) describe(call Call) error {
	description, err := p.source.Describe(call)
	now := time.Now()
	p.described.Store(&now) // A process that fails is not asked again at once either.
	switch {
	case err != nil:
		return err
	case p.view == nil && (description == nil || len(description.Metrics) == 0):
		return errNoMetrics // It must not take over from a process that has some.
	case description == nil:
		p.stale = false
		return nil
	case p.view != nil:
		return p.declare(description)
	}
	p.readPredecessors()
	// Counters are read before they have counted much, so that the process's own are seen to have fallen.
	if err = p.declare(description); err == nil && !p.service.totals.isEmpty() {
		_ = p.readTotals(call) // The first fetch will do instead.
	}
	return err
}

// declare gives the process a new view. Ids are saved before clients can see them.
func (p *Process) declare(description *pdu.Description) error {
	t, s := p.table, p.service
	if source, isPushed := p.source.(*pushedSource); isPushed {
		defer func() { source.declared(p.view) }()
	}
	d := newDeclaration(p, description)
	growth := d.view.bytes
	if p.view != nil {
		growth -= p.view.bytes
	}
	if err := p.quota.Take(quota.Amount{quota.Bytes: growth}); err != nil {
		return fmt.Errorf("its description is refused, as %w: %w", err, ErrLimit)
	}
	s.declaring.Lock()
	defer s.declaring.Unlock()
	if !d.bindAll() {
		return ErrGone
	}
	if d.added {
		s.saveNow()
	}
	first := p.view == nil

	t.mu.Lock()
	p.view = d.view
	for m := range d.view.bindings {
		if m.state != listed {
			m.state, m.used = unlisted, time.Now()
		}
	}
	if slices.Contains(s.processes, p) {
		s.chooseServing()
		s.relist()
	}
	t.mu.Unlock()

	for key, f := range p.mappings {
		if d.mappings[key] == nil {
			f.release()
		}
	}
	p.mappings, p.stale = d.mappings, false
	if first {
		p.log(slog.LevelInfo, "process is ready", slog.Int("metrics", len(d.view.bindings)))
	}
	for _, text := range d.notices {
		p.tell(text)
	}
	return nil
}
