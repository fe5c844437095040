package services

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// recent is how old a description may be for a request that is one of a burst.
const recent = time.Second

// metric returns the metric that clients know by an id, or nil. It needs the lock.
func (t *Table) metric(id pcp.PMID) *metric {
	if m := t.metrics[id]; m != nil && m.state != unsaved {
		return m
	}
	return nil
}

// Desc describes a metric, whether or not its service is up.
func (t *Table) Desc(id pcp.PMID) (pcp.Desc, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.metric(id); m != nil {
		return m.desc, nil
	}
	return pcp.Desc{}, pcp.ErrPMID
}

// Names returns every name of a metric.
func (t *Table) Names(id pcp.PMID) (names []string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.metric(id)
	if m == nil {
		return nil, pcp.ErrPMID
	}
	for _, name := range m.names {
		names = append(names, m.service.prefix+name)
	}
	return names, nil
}

// Help returns the text for a metric or an instance domain, or "".
func (t *Table) Help(s pcp.Subject) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d := t.inDoms[s.InDom]; d != nil && s.Level == pcp.LevelInDom {
		return d.help
	}
	if m := t.metric(s.PMID); m != nil && s.Level != pcp.LevelInDom {
		return m.help
	}
	return ""
}

// Leaves returns the metric called name, or else the listed ones below it. Unless
// that is a listed metric, it first asks the services concerned for new names.
func (t *Table) Leaves(call Call, name string) []pcp.Leaf {
	t.mu.Lock()
	concerned, m := t.resolve(name)
	maxAge := time.Duration(0)
	if m != nil && m.state == listed {
		concerned = nil
	} else if m != nil {
		maxAge = recent
	}
	var processes []*Process
	for _, s := range concerned {
		processes = append(processes, s.serving...)
	}
	t.mu.Unlock()
	describeAll(call, processes, maxAge)

	t.mu.Lock()
	defer t.mu.Unlock()
	if concerned, m = t.resolve(name); m != nil {
		m.used = time.Now()
		return []pcp.Leaf{{Name: name, PMID: m.desc.PMID}}
	}
	if service, _, ok := t.split(name); ok && len(service) <= publish.MaxName {
		t.readers.add(service, call.Client)
	}
	var leaves []pcp.Leaf
	for _, s := range concerned {
		leaves = s.appendLeaves(leaves, name)
	}
	return leaves
}

// appendLeaves lists the service's metrics below a name. It needs the table's lock.
func (s *service) appendLeaves(leaves []pcp.Leaf, name string) []pcp.Leaf {
	limit, count := s.nameLimit(), 0
	for _, m := range s.metrics {
		if m.state != listed {
			continue
		}
		// The service may have had more before it got a share of the recording.
		if count++; count > limit {
			s.lastFault = fmt.Sprintf("only %d metrics are listed, which is the service's share of those that can be recorded", limit)
			s.log.Print(slog.LevelWarn, s.lastFault, slog.String("service", s.name))
			break
		}
		for _, own := range m.names {
			if full := s.prefix + own; ident.Within(full, name) {
				leaves = append(leaves, pcp.Leaf{Name: full, PMID: m.desc.PMID})
			}
		}
	}
	return leaves
}

// split takes a full name apart. The service is "" for a name that covers them all.
func (t *Table) split(name string) (service, rest string, ok bool) {
	if ident.Within(t.opts.Root, name) {
		return "", "", true
	}
	rest, ok = strings.CutPrefix(name, t.opts.Root+".")
	service, rest, _ = strings.Cut(rest, ".")
	return service, rest, ok && service != ""
}

// resolve returns the services that have names at or below name, and the metric
// that has the name itself. It needs the lock.
func (t *Table) resolve(name string) ([]*service, *metric) {
	first, rest, ok := t.split(name)
	if ok && first == "" {
		return t.sortedServices(), nil
	}
	s := t.services[first]
	if s == nil || !ok {
		return nil, nil
	}
	if m := s.byName[rest]; m != nil && m.state != unsaved {
		return []*service{s}, m
	}
	return []*service{s}, nil
}

// describeAll reads the descriptions that are older than maxAge. One that fails stays as it was.
func describeAll(call Call, processes []*Process, maxAge time.Duration) {
	processes = slices.DeleteFunc(slices.Clone(processes), func(p *Process) bool {
		return time.Since(*p.described.Load()) < maxAge
	})
	sideBySide(len(processes), func(i int) { _ = processes[i].ask(call, processes[i].describe) })
}

// Labels returns the label sets of a metric, an instance domain or its instances.
func (t *Table) Labels(call Call, subject pcp.Subject) []pcp.LabelSet {
	s, labels := t.findLabels(subject)
	if s == nil || subject.Level == pcp.LevelInstances && t.programOf(call.Client).isEarlyForLabels(subject.InDom) {
		return nil
	}
	if subject.Level == pcp.LevelInstances {
		return s.withoutVersions(call.Client, t.instanceLabels(call, subject.InDom))
	}
	describeAll(call, s.servingNow(), recent)
	t.mu.Lock()
	sets := []pcp.LabelSet{{Instance: pcp.NoInstance, Labels: *labels}}
	t.mu.Unlock()
	return slices.DeleteFunc(s.withoutVersions(call.Client, sets), func(set pcp.LabelSet) bool { return len(set.Labels) == 0 })
}

// findLabels returns the service that a subject belongs to, and where its labels are kept.
func (t *Table) findLabels(subject pcp.Subject) (*service, *pcp.Labels) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.metric(subject.PMID); m != nil && subject.Level == pcp.LevelMetric {
		return m.service, &m.labels
	}
	if d := t.inDoms[subject.InDom]; d != nil && subject.Level != pcp.LevelMetric {
		return d.service, &d.labels
	}
	return nil, nil
}
