package check

import (
	"context"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// unitWords are endings of names that promise units.
var unitWords = []string{
	"bytes", "kbytes", "mbytes", "kb", "mb", "gb",
	"seconds", "secs", "milliseconds", "msec", "ms", "microseconds", "usec", "nanoseconds", "nsec",
	"duration", "latency", "uptime",
}

func (c *checker) checkDocumentation(ctx context.Context) {
	for _, m := range c.metrics {
		oneLine, long, err := c.client.Help(ctx, pcp.Subject{Level: pcp.LevelMetric, PMID: m.Desc.PMID})
		if !c.protocolFault(m.Name, err) && strings.TrimSpace(oneLine+long) == "" {
			c.find(ruleHelp, m.Name, "it has no help text")
		}
		c.checkUnits(m)
	}
	for _, indom := range c.indoms {
		// Few agents have this text and few tools show it, but asking must be safe.
		_, _, err := c.client.Help(ctx, pcp.Subject{Level: pcp.LevelInDom, InDom: indom})
		c.protocolFault(indomSubject(indom), err)
	}
}

// checkUnits asks for units only of counters and of names that promise them, since ratios, states and ids have none.
func (c *checker) checkUnits(m pmcd.Metric) {
	if m.Desc.Units != 0 || !isNumber(m.Desc.Type) {
		return
	}
	if last := m.Name[strings.LastIndexAny(m.Name, "._")+1:]; slices.Contains(unitWords, strings.ToLower(last)) {
		c.find(ruleUnits, m.Name, "its name ends in %q, but it has no units", last)
	} else if m.Desc.Sem == pcp.Counter {
		c.find(ruleUnits, m.Name, "it is a counter with no units")
	}
}
