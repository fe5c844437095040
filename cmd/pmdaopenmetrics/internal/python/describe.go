package python

import (
	"os"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// Describe returns the name and descriptor that the Python agent probably gave to the
// metric with an id, among the samples of the source with that prefix. That agent saves
// no descriptors, so only the archive of a running pmlogger can tell for certain.
func (a *Agent) Describe(id pcp.PMID, prefix string, samples []string, rules *config.Rules) (name string, desc pcp.Desc) {
	if m, ok := a.recorded()[pcp.NewPMID(a.domain, id.Cluster(), id.Item())]; ok && ident.Within(m.Name, prefix) {
		return m.Name, m.Desc
	}
	sample := samples[id.Item()]
	guess, _ := rules.Metadata(sample) // The scrape reports a pattern that is too slow.
	if !guess.Explicit {
		guess.Type = pcp.TypeFloat64
		guess.Sem, guess.Units = promname.Guess(sample, likelyType(sample, samples))
	}
	desc = pcp.Desc{PMID: id, Type: guess.Type, InDom: pcp.NullInDom, Sem: guess.Sem, Units: guess.Units}
	if _, err := os.Stat(a.path(Serial(id))); err == nil {
		desc.InDom = pcp.NewInDomID(a.domain, Serial(id))
	}
	return prefix + "." + promname.Metric(sample), desc
}

// likelyType returns the TYPE that a sample's family probably has, by the names of the other samples.
func likelyType(sample string, samples []string) string {
	end := max(strings.LastIndexByte(sample, '_'), 0)
	for _, family := range [...]struct{ typ, needs string }{{"histogram", "_bucket"}, {"summary", "_sum"}, {"counter", "_total"}} {
		if promname.HasSuffix(family.typ, sample[end:]) && slices.Contains(samples, sample[:end]+family.needs) {
			return family.typ
		}
	}
	return ""
}
