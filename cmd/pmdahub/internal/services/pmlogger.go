package services

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A clientProgram tells pmlogger, whose limits the hub works around, from other clients.
type clientProgram struct {
	read              sync.Once
	isKnown, isLogger bool
	listed            sync.Map // has the instance domains that pmlogger has listed
}

func (t *Table) programOf(c *pmda.Client) *clientProgram {
	program := client.Local[clientProgram]((*client.Client)(c), t)
	program.read.Do(func() {
		pid, hasPID := c.ProcessID()
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		program.isKnown, program.isLogger = hasPID && err == nil, hasPID && string(name) == "pmlogger\n"
	})
	return program
}

// isLoggedBy reports whether a client is pmlogger. One that is not known, as it came
// over the network, is taken for pmlogger if the service is recorded.
func (s *service) isLoggedBy(c *pmda.Client) bool {
	program := s.table.programOf(c)
	return program.isLogger || !program.isKnown && s.isRecorded()
}

func (p *clientProgram) noteListing(id pcp.InDomID) {
	if p.isLogger {
		p.listed.Store(id, true)
	}
}

// isEarlyForLabels reports whether pmlogger has yet to list a domain. It asks for the instances'
// labels before that and after, and PCP 6's pmproxy drops those that an archive has too early.
func (p *clientProgram) isEarlyForLabels(id pcp.InDomID) bool {
	_, listed := p.listed.Load(id)
	return p.isLogger && !listed
}

// maxLoggerWork takes pmlogger about half a second. It allows one metric of
// 49,000 instances, 20 of 10,000, or 800 of 1,000.
const maxLoggerWork = 2_500_000_000

// loggerWork is what a metric's values cost pmlogger, which searches the whole instance domain for each.
func loggerWork(v *pdu.Vector) int64 {
	n := int64(len(v.Instances))
	return n * (n + 2000)
}

// sparePmlogger withholds the largest metrics of a fetch, if they would keep pmlogger
// from its next sample of the host's other metrics.
func (t *Table) sparePmlogger(call Call, vectors []*pdu.Vector) {
	var work int64
	for _, v := range vectors {
		work += loggerWork(v)
	}
	if work <= maxLoggerWork {
		return
	}
	largestFirst := func(a, b *pdu.Vector) int { return cmp.Compare(loggerWork(b), loggerWork(a)) }
	for _, v := range slices.SortedStableFunc(slices.Values(vectors), largestFirst) {
		if work > maxLoggerWork {
			work -= loggerWork(v)
			t.withhold(call, v)
		}
	}
}

func (t *Table) withhold(call Call, v *pdu.Vector) {
	t.mu.Lock()
	m := t.metric(v.PMID)
	t.mu.Unlock()
	if m == nil || !m.service.isLoggedBy(call.Client) {
		return
	}
	v.Empty()
	v.Code = pcp.ErrTooBig
	m.service.faults.Add(1)
	for _, p := range m.service.servingNow() {
		p.tell(m.service.prefix + m.names[0] + " is not recorded, as pmlogger would take too long over so many instances")
	}
}

// isVersion reports whether a label of a whole service is one that a deployment changes.
func isVersion(l pcp.Label) bool {
	return l.Name() == "version" || strings.HasSuffix(l.Name(), "_version")
}

// withoutVersions keeps a service's versions from pmlogger, which records a metric's labels
// once and so would keep the first for ever. It gets them from hub.control.info.
func (s *service) withoutVersions(c *pmda.Client, sets []pcp.LabelSet) []pcp.LabelSet {
	s.table.mu.Lock()
	versions := s.versions
	s.table.mu.Unlock()
	if len(versions) == 0 || !s.isLoggedBy(c) {
		return sets
	}
	isStale := func(l pcp.Label) bool { return slices.Contains(versions, l) }
	for i, set := range sets {
		if slices.ContainsFunc(set.Labels, isStale) {
			sets[i].Labels = slices.DeleteFunc(slices.Clone(set.Labels), isStale)
		}
	}
	return sets
}
