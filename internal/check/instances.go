package check

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// lookupsPerInDom bounds the time that a large instance domain takes.
const lookupsPerInDom = 20

func (c *checker) checkInstances(ctx context.Context) {
	c.instances = map[pcp.InDomID][]pcp.Instance{}
	for _, indom := range c.indoms {
		all, err := c.client.Instances(ctx, indom)
		if c.failed(ruleInDom, indomSubject(indom), "listing its instances", err) {
			continue
		}
		c.instances[indom] = all
		c.report.Instances += len(all)
		if !c.checkList(indom, all) {
			continue
		}
		for spread := range slices.Chunk(all, len(all)/lookupsPerInDom+1) {
			c.checkLookups(ctx, indom, spread[len(spread)-1])
		}
		c.checkUnknownInstance(ctx, indom, all)
	}
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, " ")
	return word
}

// checkList reports whether the instances can be told apart.
func (c *checker) checkList(indom pcp.InDomID, all []pcp.Instance) bool {
	subject, before := indomSubject(indom), len(c.report.Findings)
	byID, byWord := make(map[int32]string, len(all)), make(map[string]string, len(all))
	for _, inst := range all {
		if inst.ID < 0 {
			c.find(ruleInstance, subject, "%q has the id %d", inst.Name, inst.ID)
		}
		if inst.Name == "" {
			c.find(ruleInstance, subject, "instance %d has no name", inst.ID)
		}
		if other, taken := byID[inst.ID]; taken {
			c.find(ruleInstance, subject, "%q and %q share the id %d", other, inst.Name, inst.ID)
		}
		if other, taken := byWord[firstWord(inst.Name)]; taken {
			c.find(ruleInstance, subject, "%q and %q are the same up to the first space", other, inst.Name)
		}
		byID[inst.ID], byWord[firstWord(inst.Name)] = inst.Name, inst.Name
	}
	return len(c.report.Findings) == before
}

func (c *checker) checkLookups(ctx context.Context, indom pcp.InDomID, inst pcp.Instance) {
	subject := indomSubject(indom)
	// Instances come and go, so a lookup is wrong only if this one has stayed.
	wrong := func(query, answer any, err error) {
		if c.protocolFault(subject, err) {
			return
		}
		if all, _ := c.client.Instances(ctx, indom); !slices.Contains(all, inst) {
			return
		}
		if err != nil {
			answer = err.Error()
		}
		c.find(ruleInstanceLookup, subject, "instance %d is %q, but a lookup of %#v gives %#v", inst.ID, inst.Name, query, answer)
	}
	if name, err := c.client.InstanceName(ctx, indom, inst.ID); err != nil || firstWord(name) != firstWord(inst.Name) {
		wrong(inst.ID, name, err)
	}
	for _, name := range slices.Compact([]string{inst.Name, firstWord(inst.Name)}) {
		if id, err := c.client.InstanceID(ctx, indom, name); name != "" && (err != nil || id != inst.ID) {
			wrong(name, id, err)
		}
	}
}

func (c *checker) checkUnknownInstance(ctx context.Context, indom pcp.InDomID, all []pcp.Instance) {
	const unknownID = math.MaxInt32 - 7
	subject := indomSubject(indom)
	if slices.ContainsFunc(all, func(inst pcp.Instance) bool { return inst.ID == unknownID }) {
		return
	}
	if name, err := c.client.InstanceName(ctx, indom, unknownID); !c.protocolFault(subject, err) && err == nil {
		c.find(ruleUnknown, subject, "the made-up instance %d has the name %q", unknownID, name)
	}
	if id, err := c.client.InstanceID(ctx, indom, pmcd.UnknownName); !c.protocolFault(subject, err) && err == nil {
		c.find(ruleUnknown, subject, "the made-up instance %q has the id %d", pmcd.UnknownName, id)
	}
}

// unlisted returns those of ids that are in neither the first list of indom nor a new one.
func (c *checker) unlisted(ctx context.Context, indom pcp.InDomID, ids []int32) []int32 {
	first, known := c.instances[indom]
	if !known {
		return nil
	}
	if ids = without(ids, first); len(ids) == 0 {
		return nil
	}
	now, err := c.client.Instances(ctx, indom)
	if c.protocolFault(indomSubject(indom), err) {
		return nil
	}
	return without(ids, now)
}

func without(ids []int32, instances []pcp.Instance) []int32 {
	listed := make(map[int32]bool, len(instances))
	for _, inst := range instances {
		listed[inst.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return listed[id] })
}
