package recording

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// offerSuffix follows the root in the name of a metric by which an agent, such
// as the hub, says which of its subtrees may be recorded.
const offerSuffix = ".control.recorded"

// An Inventory is what an agent has to record.
type Inventory struct {
	// Discrete has each metric's name, and says whether its semantics are discrete.
	Discrete map[string]bool
	// Offered, if the agent says so, are the only subtrees that may be recorded.
	Offered []string
}

// NewInventory sorts out the metrics that c has described.
func NewInventory(ctx context.Context, c *pmcd.Client, metrics []pmcd.Metric) (*Inventory, error) {
	inv := &Inventory{Discrete: map[string]bool{}}
	for _, m := range metrics {
		if m.Err != nil {
			continue
		}
		inv.Discrete[m.Name] = m.Desc.Sem == pcp.Discrete
		root, _, _ := strings.Cut(m.Name, ".")
		if m.Name != root+offerSuffix || m.Desc.Type != pcp.TypeString {
			continue
		}
		samples, err := c.Samples(ctx, m.Desc)
		if err != nil {
			return nil, fmt.Errorf("asking %s what to record: %w", m.Name, err)
		}
		for _, sample := range samples {
			inv.Offered = append(inv.Offered, strings.Fields(sample.Value.String())...)
		}
	}
	return inv, nil
}

// A Selection is a [Choice] worked out for one agent.
type Selection struct {
	Choice
	// Periodic and Once are the names for pmlogger's configuration.
	Periodic, Once []string
	// Metrics are the known metrics that those stand for.
	Metrics []string
	// Split are the nodes whose children had to be named one by one, because
	// of discrete metrics. pmlogger will not notice a new child of theirs.
	Split []string
	// Empty are the chosen subtrees that have no metrics.
	Empty []string
}

// Select works out what pmlogger must be told about an agent with the given
// roots. Without an inventory, all is recorded at the interval.
func Select(c Choice, roots []string, inv *Inventory) (*Selection, error) {
	if inv == nil {
		inv = new(Inventory)
	}
	subtrees, err := allowedSubtrees(c, roots, inv.Offered)
	if err != nil {
		return nil, err
	}
	s := &Selection{Choice: c}
	names := slices.Sorted(maps.Keys(inv.Discrete))
	for _, subtree := range subtrees {
		node, whole := strings.CutSuffix(subtree, wholeSuffix)
		below := within(names, node)
		s.Metrics = append(s.Metrics, below...)
		switch {
		case whole:
			s.Periodic = append(s.Periodic, node)
		case len(below) == 0 && len(names) > 0:
			s.Periodic, s.Empty = append(s.Periodic, node), append(s.Empty, node)
		default:
			s.add(node, below, inv.Discrete)
		}
	}
	return s, nil
}

// allowedSubtrees returns the chosen subtrees, sorted, and none within another.
func allowedSubtrees(c Choice, roots, offered []string) ([]string, error) {
	allowed, suffix := roots, ""
	if offered != nil {
		allowed, suffix = offered, wholeSuffix // What is there now need not be all.
	}
	chosen := c.Subtrees
	if len(chosen) == 0 {
		chosen = allowed
	}
	if err := (Choice{c.Interval, chosen}).Check(); err != nil {
		return nil, err
	}
	suffixes := map[string]string{}
	for _, subtree := range chosen {
		node, whole := strings.CutSuffix(subtree, wholeSuffix)
		if !slices.ContainsFunc(allowed, func(top string) bool { return ident.Within(node, top) }) {
			return nil, fmt.Errorf("cannot record %s: choose from %s, or what is below", subtree, strings.Join(allowed, ", "))
		}
		if suffixes[node] = max(suffixes[node], suffix); whole {
			suffixes[node] = wholeSuffix
		}
	}
	var subtrees []string
	for _, node := range slices.Sorted(maps.Keys(suffixes)) {
		if !slices.ContainsFunc(slices.Collect(ident.Parents(node)), func(parent string) bool { _, ok := suffixes[parent]; return ok }) {
			subtrees = append(subtrees, node+suffixes[node])
		}
	}
	return subtrees, nil
}

// within returns those of the sorted names that are node, or below it.
func within(names []string, node string) []string {
	if i, found := slices.BinarySearch(names, node); found {
		return names[i : i+1]
	}
	start, _ := slices.BinarySearch(names, node+".")
	end, _ := slices.BinarySearch(names, node+"/") // the byte after the dot
	return names[start:end]
}

// add names the largest subtrees of node that have no discrete metric, so that
// pmlogger takes in what appears there later, and each discrete metric by itself.
// Naming a metric in both groups would not do: pmlogger then records it in both.
func (s *Selection) add(node string, below []string, discrete map[string]bool) {
	switch {
	case !slices.ContainsFunc(below, func(name string) bool { return discrete[name] }),
		slices.ContainsFunc(below, func(name string) bool { return name != node && !validName(childOf(node, name)) }):
		s.Periodic = append(s.Periodic, node)
	case below[0] == node:
		s.Once = append(s.Once, node)
	default:
		s.Split = append(s.Split, node)
		for len(below) > 0 {
			child := childOf(node, below[0])
			part := within(below, child)
			s.add(child, part, discrete)
			below = below[len(part):]
		}
	}
}

// childOf returns the child of node that name is, or lies below.
func childOf(node, name string) string {
	component, _, _ := strings.Cut(name[len(node)+1:], ".")
	return node + "." + component
}

// CheckSize refuses a selection on which pmlogger would record nothing at all.
// others is how many other metrics it records, and limit how many it can ask for at once.
func (s *Selection) CheckSize(others, limit int) error {
	if count := max(len(s.Metrics)-len(s.Once), len(s.Once)); count+others > limit {
		return fmt.Errorf("cannot record %d metrics beside the host's %d: pmlogger can ask pmcd for only %d at once, and beyond that it records nothing\n"+
			"Choose fewer with --record-metrics, or raise the limit with pmcd's -L", count, others, limit)
	}
	return nil
}
