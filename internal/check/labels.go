package check

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// What pmcd passes on.
const (
	maxLabels    = 254
	maxLabelText = 65534
	labelNested  = 0x40
)

func (c *checker) checkLabels(ctx context.Context) {
	asked := map[pcp.Subject]bool{}
	for _, m := range c.metrics {
		for _, s := range pmcd.LabelSubjects(m.Desc) {
			if !asked[s] && s.Level != pcp.LevelInDom {
				asked[s] = true
				c.checkLevel(ctx, m.Name, s)
			}
		}
	}
	for _, indom := range c.indoms {
		c.checkLevel(ctx, indomSubject(indom), pcp.Subject{Level: pcp.LevelInDom, InDom: indom})
		if _, listed := c.instances[indom]; listed {
			c.checkLevel(ctx, indomSubject(indom), pcp.Subject{Level: pcp.LevelInstances, InDom: indom})
		}
	}
}

func (c *checker) checkLevel(ctx context.Context, subject string, s pcp.Subject) {
	if s.Level == pcp.LevelDomain {
		subject = wholeAgent
	}
	sets, err := c.client.Labels(ctx, s)
	if c.failed(ruleLabelLoss, subject, "asking for "+s.Level.String()+" labels", err) {
		return
	}
	if s.Level != pcp.LevelInstances && len(sets) > 1 {
		c.find(ruleLabel, subject, "%d sets of %v labels, of which pmcd keeps the first", len(sets), s.Level)
	}
	instances := make(map[int32]bool, len(sets))
	for _, set := range sets {
		if s.Level == pcp.LevelInstances && instances[set.Instance] {
			c.find(ruleLabel, subject, "instance %d has two sets of labels", set.Instance)
		}
		instances[set.Instance] = true
		if len(set.Index) > 0 {
			c.checkSet(subject, s.Level, set)
		}
	}
}

func (c *checker) checkSet(subject string, level pcp.Level, set pdu.LabelSet) {
	if len(set.Index) > maxLabels || len(set.JSON) > maxLabelText {
		c.find(ruleLabel, subject, "%d %v labels in %d bytes, and pmcd passes %d in %d",
			len(set.Index), level, len(set.JSON), maxLabels, maxLabelText)
		return
	}
	if !json.Valid([]byte(set.JSON)) || !strings.HasPrefix(strings.TrimSpace(set.JSON), "{") {
		c.find(ruleLabel, subject, "its %v labels are no JSON object: %.80q", level, set.JSON)
		return
	}
	previous := ""
	for i, label := range set.Labels() {
		name, span := label.Name(), set.Index[i]
		value := set.JSON[span.Value:][:span.ValueLen]
		switch {
		case span.Flags&labelNested != 0 || strings.HasPrefix(value, "{"):
			c.find(ruleLabelLoss, subject, "the %v label %q is, or is in, a nested object", level, name)
			continue
		case !ident.Valid(name):
			c.find(ruleLabel, subject, "%q is not a legal name for a label", name)
		case name == previous:
			c.find(ruleLabel, subject, "the %v label %q is given twice", level, name)
		case name < previous:
			c.find(ruleLabel, subject, "its index of %v labels has %q before %q, so clients cannot merge them", level, previous, name)
		case !json.Valid([]byte(value)):
			c.find(ruleLabel, subject, "the index gives the label %q the value %.80q, which is no JSON", name, value)
		}
		previous = name
	}
}
