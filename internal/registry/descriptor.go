package registry

import (
	"log/slog"
	"time"

	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

// pmlogger reads a descriptor once, and records whatever comes under that id as if it
// fitted. So a metric that is registered while the agent serves cannot take over the
// name or the id of one that was described otherwise. Only start-up may change a
// descriptor: that is an upgrade, for which pmdactl holds pmlogger and converts archives.

// idRest is how long clients may still fetch the id of a metric that was removed.
const idRest = 24 * time.Hour

// keepDescriptor gives m a second name, or an automatic id, if it would otherwise change
// a descriptor. Its instance domain must have its serial.
func (r *Registry) keepDescriptor(m *Metric) error {
	wanted, log := m.desc(), r.agent.Policy.Log
	differs := func(old pcp.Desc) bool {
		old.PMID = wanted.PMID
		return old != wanted
	}
	old, known := r.formerDesc(m.Name)
	if known && differs(old) {
		change := shape.Change{Name: m.Name, Was: shape.Of(old), Now: shape.Of(wanted)}
		r.removeNames(m)
		for m.Aliases = nil; known && differs(old) || r.names.leaves[m.Name] != nil; old, known = r.formerDesc(m.Name) {
			m.Name = shape.SecondName(m.Name, change.Now)
		}
		change.SecondName = m.Name
		r.later(func() { change.Log(log) })
		r.unpin(m)
		return r.names.add(m.Name, m)
	}
	if holder, held := r.catalog.Holder(m.pmid); m.Pinned && held && differs(holder.Desc) && (holder.Used.IsZero() || time.Since(holder.Used) < idRest) {
		r.later(func() {
			log.Print(slog.LevelWarn, "metric gets an automatic id, as its own was lately served with another descriptor",
				slog.String("metric", m.Name), slog.String("served_as", holder.Name))
		})
		r.unpin(m)
	}
	return nil
}

func (r *Registry) unpin(m *Metric) {
	if m.Pinned {
		delete(r.byID, m.pmid)
		m.Pinned, m.pmid = false, 0
	}
}
