package check

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

func (c *checker) checkNames(ctx context.Context) {
	var err error
	if c.listed, err = c.client.Metrics(ctx, ""); c.protocolFault("the namespace", err) {
		c.agentLost = true
		return
	}
	c.report.Metrics = len(c.listed)
	if len(c.listed) == 0 {
		c.find(ruleNoMetrics, wholeAgent, "it lists no metrics")
		c.agentLost = true
		return
	}
	c.report.Schema = NewSchema(c.listed)
	c.domain = cmp.Or(c.Domain, c.report.Schema.Domain)
	c.checkSpelling()
	static := len(c.client.Namespace().Static)
	described := map[pcp.PMID]bool{}
	for i, m := range c.listed {
		if m.Desc.PMID == pcp.NullPMID {
			c.failed(ruleNameMapping, m.Name, "it is listed, but looking it up fails", m.Err)
			continue
		}
		if i >= static {
			c.checkReverse(ctx, m)
		}
		if !described[m.Desc.PMID] && c.checkDesc(m) {
			c.metrics = append(c.metrics, m)
		}
		described[m.Desc.PMID] = true
	}
	for _, root := range c.client.Namespace().Roots() {
		c.checkSubtree(ctx, root)
	}
	c.checkUnknownID(ctx)
}

func (c *checker) checkSpelling() {
	names := map[string]bool{}
	for _, m := range c.listed {
		// The first part is always written in a namespace file, which allows fewer names than an agent may serve.
		if root, _, _ := strings.Cut(m.Name, "."); !ident.Valid(root) || !ident.ValidDynamicPath(m.Name) {
			c.find(ruleName, m.Name, "%q is not a legal name", m.Name)
		}
		if names[m.Name] {
			c.find(ruleName, m.Name, "it is listed twice")
		}
		names[m.Name] = true
	}
	for _, m := range c.listed {
		for above := range ident.Parents(m.Name) {
			if names[above] {
				c.find(ruleName, above, "it is both a metric and a subtree")
			}
		}
	}
}

func parent(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }

func (c *checker) checkReverse(ctx context.Context, m pmcd.Metric) {
	// pmcd answers by itself for an id that has a static name.
	if slices.ContainsFunc(c.client.Namespace().Static, func(l pcp.Leaf) bool { return l.PMID == m.Desc.PMID }) {
		return
	}
	names, err := c.client.Names(ctx, m.Desc.PMID)
	if !c.failed(ruleNameMapping, m.Name, "asking for the names of its id", err) && !slices.Contains(names, m.Name) {
		c.find(ruleNameMapping, m.Name, "it has the id %v, but the names of that id are %q", m.Desc.PMID, names)
	}
}

// unknownScale matches how units are spelled whose scale PCP does not define.
var unknownScale = regexp.MustCompile(`\?|(space|time)-\d`)

// checkDesc reports whether the metric is fit to be fetched.
func (c *checker) checkDesc(m pmcd.Metric) bool {
	d := m.Desc
	if d.PMID.Domain() != c.domain {
		r := ruleDomain
		if m.Err != nil && c.report.Schema.Domain == c.domain { // the agent knows that it is not its own
			r = ruleRedirect
		}
		c.find(r, m.Name, "its id %v is outside the agent's domain %d", d.PMID, c.domain)
		return false
	}
	if c.failed(ruleDesc, m.Name, "describing "+d.PMID.String(), m.Err) || d.Type == pcp.TypeUnsupported {
		return false
	}
	if d.Type < pcp.TypeInt32 || d.Type > pcp.TypeHighResEvent {
		c.find(ruleDesc, m.Name, "it has the unknown %v", d.Type)
		return false
	}
	if d.Sem != pcp.Counter && d.Sem != pcp.Instant && d.Sem != pcp.Discrete {
		c.find(ruleDesc, m.Name, "it has the unknown %v", d.Sem)
	}
	if d.Sem == pcp.Counter && !isNumber(d.Type) {
		c.find(ruleDesc, m.Name, "it is a counter of type %v", d.Type)
	}
	if unknownScale.MatchString(d.Units.String()) {
		c.find(ruleDesc, m.Name, "its units %#08x have an unknown scale", uint32(d.Units))
	}
	switch {
	case d.InDom == pcp.NullInDom || slices.Contains(c.indoms, d.InDom):
	case d.InDom.Domain() == c.domain:
		c.indoms = append(c.indoms, d.InDom)
	case d.InDom.Domain() == 0: // any other may be borrowed from another agent
		c.find(ruleDomain, m.Name, "its instance domain %v belongs to no agent; for a single value use the null one, -1", d.InDom)
		return false
	}
	return true
}

func isNumber(t pcp.Type) bool { return pcp.TypeInt32 <= t && t <= pcp.TypeFloat64 }

// checkSubtree compares the answers to the other name requests with a traversal of root.
func (c *checker) checkSubtree(ctx context.Context, root string) {
	names, err := c.client.Traverse(ctx, root)
	if c.failed(ruleNameMapping, root, "listing this root fails, and with pmcd 7 so does every walk of the namespace", err) {
		return
	}
	children := map[string]map[string]bool{} // by subtree and child: whether that is a subtree
	for _, name := range names {
		if !ident.Within(name, root) {
			c.find(ruleNameMapping, name, "it is listed below %s", root)
			continue
		}
		for child := name; len(child) > len(root) && parent(child) != ""; child = parent(child) {
			if children[parent(child)] == nil {
				children[parent(child)] = map[string]bool{}
			}
			children[parent(child)][child[len(parent(child))+1:]] = child != name
		}
	}
	for _, subtree := range slices.Sorted(maps.Keys(children)) {
		c.checkChildren(ctx, subtree, children[subtree])
	}
	unknown := strings.TrimPrefix(root+"."+pmcd.UnknownName, ".")
	if id, err := c.client.Lookup(ctx, unknown); !c.protocolFault(unknown, err) && err == nil {
		c.find(ruleUnknown, unknown, "this made-up name has the id %v", id)
	}
}

func (c *checker) checkChildren(ctx context.Context, name string, want map[string]bool) {
	children, subtree, err := c.client.Children(ctx, name)
	if c.failed(ruleNameMapping, name, "listing its children", err) {
		return
	}
	got := make(map[string]bool, len(children))
	for i, child := range children {
		got[child] = subtree[i]
	}
	for _, child := range slices.Sorted(maps.Keys(want)) {
		if isSubtree, listed := got[child]; !listed {
			c.find(ruleNameMapping, name, "its children lack %q, which a traversal finds", child)
		} else if isSubtree != want[child] {
			c.find(ruleNameMapping, name, "its children and a traversal disagree on whether %q is a metric", child)
		}
	}
}

func (c *checker) checkUnknownID(ctx context.Context) {
	unknown := pmcd.UnknownPMID(c.domain)
	if slices.ContainsFunc(c.listed, func(m pmcd.Metric) bool { return m.Desc.PMID == unknown }) {
		return
	}
	_, err := c.client.Desc(ctx, unknown)
	if err == nil || errors.Is(err, pmcd.ErrOutOfStep) && !pmcd.IsDrop(err) {
		c.find(ruleUnknown, wholeAgent, "it describes the made-up id %v", unknown)
		return
	}
	c.protocolFault(wholeAgent, err)
}
