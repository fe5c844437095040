package registry

import (
	"log/slog"

	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// assignIDs gives instance domains their serials and metrics their ids, the pinned ones
// first so that an automatic one never stands in their way.
func (r *Registry) assignIDs(sources []*Source, keepDescriptors bool) error {
	var metrics []*Metric
	for _, src := range sources {
		metrics = append(metrics, src.Metrics...)
	}
	for _, pinned := range []bool{true, false} {
		for _, src := range sources {
			if d := src.inDom; d != nil && d.declared.Pinned == pinned {
				if err := r.assignSerial(d); err != nil {
					return src.Metrics[0].Wrap(err)
				}
				src.Source.InDom = pcp.NewInDomID(r.domain, d.serial)
				src.Rows.Open(d.cache, d.history, r.agent.Policy.Log)
			}
		}
	}
	for i := 0; keepDescriptors && i < len(metrics); i++ {
		if err := r.keepDescriptor(metrics[i]); err != nil {
			return metrics[i].Wrap(err)
		}
	}
	for _, pinned := range []bool{true, false} {
		for _, m := range metrics {
			if m.Pinned != pinned {
				continue
			}
			if err := r.assignPMID(m); err != nil {
				return m.Wrap(err)
			}
		}
	}
	return nil
}

func (r *Registry) assignSerial(d *inDom) error {
	if d.cache != nil {
		return nil
	}
	declared := d.declared
	serial, err := r.catalog.AddInDom(declared.Name, d.serial, declared.Pinned)
	if err != nil {
		return err
	}
	d.serial, r.bySerial[serial], d.history = serial, d, r.historyOf(serial)
	d.cache = instcache.New(r.state, instcache.Options{
		Domain: r.domain, Serial: serial, Name: declared.Name,
		Expire: declared.Expire, Numbered: declared.Numbered, Verbatim: declared.Verbatim, Seed: declared.Seed,
	})
	return nil
}

func (r *Registry) assignPMID(m *Metric) error {
	id, err := r.catalog.Add(catalog.Metric{Name: m.Name, Aliases: m.Aliases, Desc: m.desc(), Help: m.Help, Pinned: m.Pinned})
	if err != nil {
		return err
	}
	m.pmid, m.catalogued, r.byID[id] = id, true, m
	r.stopAwaiting(r.awaited[id])
	r.stopAwaiting(r.awaitedName[m.Name])
	return nil
}

// PMID returns the id of a metric that is being served, in the given domain.
func (m *Metric) PMID(domain int) pcp.PMID { return inDomain(domain, m.pmid) }

func inDomain(domain int, id pcp.PMID) pcp.PMID { return pcp.NewPMID(domain, id.Cluster(), id.Item()) }

// localID strips the domain from id. An id of another domain matches nothing.
func (r *Registry) localID(id pcp.PMID) pcp.PMID {
	if id.Domain() != r.domain {
		return pcp.NullPMID
	}
	return id ^ pcp.NewPMID(r.domain, 0, 0)
}

// checkDomain explains why an id is unknown, if its domain is the reason. The
// lock must not be held.
func (r *Registry) checkDomain(id pcp.PMID) {
	if policy := r.policy.Load(); policy != nil && id.Domain() != r.domain {
		policy.Log.Print(slog.LevelWarn, "asked about another domain; if pmcd.conf gives the agent that one, pass it with -d",
			slog.Int("asked", id.Domain()), slog.Int("domain", r.domain))
	}
}
