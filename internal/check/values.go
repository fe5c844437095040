package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// smallFetches is the most requests into which the first round is split. Small
// requests show which metric kills or stalls an agent.
const smallFetches = 64

func (c *checker) checkValues(ctx context.Context) {
	first := map[pcp.PMID][]pcp.Sample{}
	for batch := range slices.Chunk(c.metrics, len(c.metrics)/smallFetches+1) {
		for i, v := range c.fetch(ctx, batch) {
			first[v.PMID] = c.checkVector(ctx, batch[i], v)
			c.report.Values += len(v.Instances)
		}
	}
	// pmlogger asks for everything at once.
	for i, v := range c.fetch(ctx, c.metrics) {
		c.checkCounter(c.metrics[i], first[v.PMID], c.checkVector(ctx, c.metrics[i], v))
	}
	c.checkOrder(ctx)
	profiled := map[pcp.InDomID]bool{}
	for _, m := range c.metrics {
		if samples := first[m.Desc.PMID]; len(samples) > 1 && m.Desc.InDom != pcp.NullInDom && !profiled[m.Desc.InDom] {
			profiled[m.Desc.InDom] = true
			c.checkProfile(ctx, m, samples[len(samples)-1].Instance)
		}
	}
}

// fetch returns a vector for each metric, or none.
func (c *checker) fetch(ctx context.Context, metrics []pmcd.Metric) []*pdu.Vector {
	if len(metrics) == 0 {
		return nil
	}
	subject := metrics[0].Name
	if len(metrics) > 1 {
		subject += fmt.Sprintf(" and %d more", len(metrics)-1)
	}
	ids := make([]pcp.PMID, len(metrics))
	for i, m := range metrics {
		ids[i] = m.Desc.PMID
	}
	result, err := c.client.Fetch(ctx, ids...)
	if c.protocolFault(subject, err) {
		return nil
	}
	if result.Seconds&^(pdu.LabelsChanged|pdu.NamesChanged) != 0 {
		c.find(ruleFlags, wholeAgent, "a result's timestamp holds more than flags, so clients are told of changes that never were")
	}
	return result.Vectors
}

// checkVector returns the values, if they match the descriptor.
func (c *checker) checkVector(ctx context.Context, m pmcd.Metric, v *pdu.Vector) []pcp.Sample {
	switch {
	case v.Code == pcp.ErrPMID:
		c.find(ruleValue, m.Name, "it has a descriptor, but a fetch says: %v", v.Code)
	case v.Code == pcp.ErrAppVersion || v.Code == pcp.ErrProfile: // proper answers
	case v.Code < 0:
		c.find(ruleFetch, m.Name, "%v", v.Code)
	}
	samples, err := v.Samples(m.Desc.Type)
	if err != nil {
		// Later causes usually follow from the first.
		if causes, ok := err.(interface{ Unwrap() []error }); ok {
			err = causes.Unwrap()[0]
		}
		c.find(ruleValue, m.Name, "%v", err)
		return nil
	}
	switch sorted := slices.Sorted(slices.Values(v.Instances)); {
	case len(samples) == 0:
	case m.Desc.InDom == pcp.NullInDom && !slices.Equal(v.Instances, []int32{pcp.NoInstance}):
		c.find(ruleValue, m.Name, "it has no instance domain, but values for instances %v", sorted[:min(len(sorted), 5)])
	case len(slices.Compact(sorted)) < len(samples):
		c.find(ruleValue, m.Name, "it has two values for one instance")
	default:
		c.checkListed(ctx, m, v.Instances)
	}
	for _, s := range samples {
		c.checkEvents(ctx, m, s.Value.Events())
	}
	return samples
}

func (c *checker) checkListed(ctx context.Context, m pmcd.Metric, ids []int32) {
	suspects := c.unlisted(ctx, m.Desc.InDom, ids)
	if len(suspects) == 0 {
		return
	}
	// An instance that lived only between two lists is gone by the next fetch.
	for _, v := range c.fetch(ctx, []pmcd.Metric{m}) {
		if slices.Contains(v.Instances, suspects[0]) {
			c.find(ruleValue, m.Name, "it has a value for instance %d, which %s does not list", suspects[0], indomSubject(m.Desc.InDom))
		}
	}
}

func (c *checker) checkEvents(ctx context.Context, m pmcd.Metric, events []pcp.Event) {
	checked := map[pcp.PMID]bool{}
	for _, event := range events {
		for _, param := range event.Params {
			if checked[param.PMID] || param.PMID.Domain() != c.domain {
				continue
			}
			checked[param.PMID] = true
			desc, err := c.client.Desc(ctx, param.PMID)
			if desc.Type == pcp.TypeStaticAggregate {
				desc.Type = pcp.TypeAggregate
			}
			if !c.failed(ruleValue, m.Name, "describing its event parameter "+param.PMID.String(), err) && desc.Type != param.Value.Type() {
				c.find(ruleValue, m.Name, "its event parameter %v is a %v, but described as a %v", param.PMID, param.Value.Type(), desc.Type)
			}
		}
	}
}

func (c *checker) checkCounter(m pmcd.Metric, before, after []pcp.Sample) {
	if m.Desc.Sem != pcp.Counter {
		return
	}
	earlier := make(map[int32]pcp.Value, len(before))
	for _, s := range before {
		earlier[s.Instance] = s.Value
	}
	for _, s := range after {
		old, known := earlier[s.Instance]
		was, _ := old.Float64()
		if is, _ := s.Value.Float64(); known && is < was {
			c.find(ruleCounter, m.Name, "it fell from %v to %v", old, s.Value)
			return
		}
	}
}

// checkOrder asks for ids backwards, with a repeat and a stranger among them.
func (c *checker) checkOrder(ctx context.Context) {
	if len(c.metrics) == 0 {
		return
	}
	first, last := c.metrics[0].Desc.PMID, c.metrics[len(c.metrics)-1].Desc.PMID
	unknown := pmcd.UnknownPMID(c.domain)
	result, err := c.client.Fetch(ctx, last, unknown, first, last)
	if err != nil {
		if !pmcd.IsDrop(err) {
			err = errors.New("the values come in another order than the ids: " + err.Error())
		}
		c.protocolFault("a fetch with a repeated and an unknown id", err)
		return
	}
	if len(result.Vectors[1].Instances) > 0 && !slices.ContainsFunc(c.metrics, func(m pmcd.Metric) bool { return m.Desc.PMID == unknown }) {
		c.find(ruleUnknown, wholeAgent, "the made-up id %v has a value", unknown)
	}
}

func (c *checker) checkProfile(ctx context.Context, m pmcd.Metric, only int32) {
	c.client.SetProfile(pmcd.Only(m.Desc.InDom, only))
	defer c.client.SetProfile()
	for _, v := range c.fetch(ctx, []pmcd.Metric{m}) {
		if slices.ContainsFunc(v.Instances, func(id int32) bool { return id != only }) {
			c.find(ruleProfile, m.Name, "asked for instance %d alone, it returns others", only)
		}
	}
}
