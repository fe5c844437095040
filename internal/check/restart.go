package check

import (
	"context"
	"errors"
	"slices"

	"github.com/pmdago/pmda/pcp"
)

func (c *checker) checkRestart(ctx context.Context) {
	if c.NoRestart || len(c.metrics) == 0 {
		return
	}
	if c.start(ctx); c.agentLost {
		return
	}
	last := c.metrics[len(c.metrics)-1]
	if _, err := c.client.Desc(ctx, last.Desc.PMID); errors.Is(err, pcp.ErrAgain) {
		c.find(ruleRestartGap, wholeAgent, "just after a restart it cannot describe %s, which makes a running pmlogger exit", last.Name)
	}
	if c.awaitStart(ctx); c.agentLost {
		return
	}
	after, err := c.client.Metrics(ctx, "")
	if c.protocolFault("the namespace", err) {
		return
	}
	later := NewSchema(after)
	back := map[string]bool{wholeAgent: true}
	for _, m := range later.Metrics {
		back[m.Name] = true
	}
	for _, change := range c.report.Schema.Compare(later) {
		if change.IsSchemaBreak() && back[change.Subject] {
			c.find(ruleRestart, change.Subject, "after a restart %s", change.Problem)
		} else if change.IsSchemaBreak() { // it may only be late
			c.find(ruleRestartGap, change.Subject, "after a restart %s", change.Problem)
		}
	}
	for _, indom := range c.indoms {
		c.compareInstances(ctx, indom)
	}
	c.report.Restarted = !c.agentLost
}

func (c *checker) compareInstances(ctx context.Context, indom pcp.InDomID) {
	after, err := c.client.Instances(ctx, indom)
	if c.protocolFault(indomSubject(indom), err) {
		return
	}
	before := map[string][]int32{} // a name has several ids only in breach of another rule
	for _, inst := range c.instances[indom] {
		before[inst.Name] = append(before[inst.Name], inst.ID)
	}
	for _, inst := range after {
		if ids := before[inst.Name]; len(ids) > 0 && !slices.Contains(ids, inst.ID) {
			c.find(ruleRestart, indomSubject(indom), "after a restart the id of %q changed from %d to %d", inst.Name, ids[0], inst.ID)
			return
		}
	}
}
