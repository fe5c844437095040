package recording

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// An Inventory is what an agent has to record.
type Inventory struct {
	Descs map[string]pcp.Desc // by the metric's name
	// Dynamic are the subtrees in which it finds names at run time. They are recorded whole.
	Dynamic []string
	// Standard, if any, are all that recording the whole agent stands for.
	Standard []string
}

// NewInventory sorts out the metrics that c has described.
func NewInventory(ctx context.Context, c *pmcd.Client, metrics []pmcd.Metric) (*Inventory, error) {
	inv := &Inventory{Descs: map[string]pcp.Desc{}}
	for _, m := range metrics {
		if m.Err == nil {
			inv.Descs[m.Name] = m.Desc
		}
	}
	if len(inv.Descs) == 0 {
		return inv, nil
	}
	self, err := c.About(ctx, check.NewSchema(metrics).Domain)
	if self != nil {
		inv.Dynamic, inv.Standard = self.Dynamic, self.Recordable
	}
	if err == nil && inv.Standard == nil {
		err = inv.readStandard(ctx, c)
	}
	if i := slices.IndexFunc(inv.Standard, func(name string) bool { return !validName(name) }); i >= 0 {
		return nil, fmt.Errorf("the agent asks to have %.80q recorded, which is no name", inv.Standard[i])
	}
	return inv, err
}

// readStandard fetches ROOT.control.recorded, in which an agent in any language can list its standard subtrees.
func (inv *Inventory) readStandard(ctx context.Context, c *pmcd.Client) error {
	for name, desc := range inv.Descs {
		root, rest, _ := strings.Cut(name, ".")
		if rest != "control.recorded" || desc.Type != pcp.TypeString {
			continue
		}
		samples, err := c.Samples(ctx, desc)
		if err != nil {
			return fmt.Errorf("asking %s what to record: %w", name, err)
		}
		inv.Dynamic = append(inv.Dynamic, root)
		for _, sample := range samples {
			inv.Standard = append(inv.Standard, strings.Fields(sample.Value.String())...)
		}
	}
	return nil
}

// A Selection is a [Choice] worked out for one agent.
type Selection struct {
	Choice
	Parts []Part // sorted by name

	roots []string
	inv   *Inventory
	names []string // of the inventory, sorted
}

// A Part is a subtree that is recorded, without those below it that are stopped or have another interval.
type Part struct {
	Subtree
	// Periodic and Once are the names for pmlogger's configuration.
	Periodic, Once []string
	// Metrics are the known metrics that Periodic stands for.
	Metrics []string
	// Split are the nodes whose children had to be named one by one. pmlogger will not notice a new child of theirs.
	Split []string
}

// Select works out what pmlogger must be told about an agent with the given
// roots. Without an inventory, each chosen subtree is recorded whole.
func Select(c Choice, roots []string, inv *Inventory) *Selection {
	inv = cmp.Or(inv, new(Inventory))
	s := &Selection{Choice: c, roots: roots, inv: inv, names: slices.Sorted(maps.Keys(inv.Descs))}
	var holes []string
	for _, subtree := range slices.Backward(s.resolve()) { // A subtree then follows those below it.
		if !subtree.Off {
			part := Part{Subtree: subtree}
			s.add(&part, subtree.Name, s.holesIn(subtree, holes))
			s.Parts = slices.Insert(s.Parts, 0, part)
		}
		holes = append(holes, subtree.Name)
	}
	s.addPresentMetric()
	return s
}

// addPresentMetric adds a metric that is always there to a selection that waits for
// names, because pmlogger hears of new names only when it fetches from their agent.
func (s *Selection) addPresentMetric() {
	i := slices.IndexFunc(s.Parts, func(p Part) bool { return p.Whole })
	if i < 0 || len(s.names) == 0 {
		return
	}
	root, _, _ := strings.Cut(s.Parts[i].Name, ".")
	// The hub's info has each service's version, which an archive gets in no other way.
	names := slices.DeleteFunc([]string{root + ".control.up", root + ".control.info"}, s.Lacks)
	if len(names) == 0 && validName(s.names[0]) && !slices.ContainsFunc(s.Parts, func(p Part) bool { return len(p.Metrics) > 0 }) {
		names = s.names[:1]
	}
	for _, name := range names {
		if !s.Recorded().Overlaps(name) {
			s.Parts[i].Periodic, s.Parts[i].Metrics = append(s.Parts[i].Periodic, name), append(s.Parts[i].Metrics, name)
		}
	}
}

// resolve returns the chosen subtrees of the roots, sorted, each with what it inherits. It leaves out those that change nothing.
func (s *Selection) resolve() (subtrees []Subtree) {
	chosen := map[string]Subtree{}
	for _, subtree := range s.subtrees(s.roots) {
		if covers(s.roots, subtree.Name) {
			subtree.Whole = subtree.Whole || chosen[subtree.Name].Whole || covers(s.inv.Dynamic, subtree.Name)
			chosen[subtree.Name] = subtree
		}
	}
	for _, root := range s.roots {
		top, found := chosen[root]
		if !found || top.Off || s.inv.Standard == nil || slices.Contains(s.inv.Standard, root) {
			continue
		}
		for _, name := range s.inv.Standard {
			if _, found := chosen[name]; !found && ident.Within(name, root) {
				chosen[name] = Subtree{Name: name, Whole: true}
			}
		}
		top.Off = true
		chosen[root] = top
	}
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		subtree, above := chosen[name], Subtree{Off: true, Interval: s.Interval}
		for parent := range ident.Parents(name) {
			if nearest, found := chosen[parent]; found {
				above = nearest
				break
			}
		}
		subtree.Interval, subtree.Whole = cmp.Or(subtree.Interval, above.Interval), subtree.Whole || above.Whole
		chosen[name] = subtree
		if above.Name = name; subtree != above {
			subtrees = append(subtrees, subtree)
		}
	}
	return subtrees
}

// holesIn returns those of the names that must be left out of a subtree. A whole one
// keeps a part that is recorded more often, since a split would lose later names.
func (s *Selection) holesIn(subtree Subtree, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !ident.Within(name, subtree.Name) || subtree.Whole && slices.ContainsFunc(s.Parts, func(p Part) bool {
			return p.Name == name && cmp.Or(p.Interval, UsualInterval) <= cmp.Or(subtree.Interval, UsualInterval)
		})
	})
}

// UsualInterval is pmlogger's default, unless the host has set another.
const UsualInterval = time.Minute

// add names the largest subtrees of node that have no hole and no discrete metric, so
// that pmlogger takes in what appears there later, and each discrete metric by itself.
// Naming a metric in both groups would not do: pmlogger then records it in both.
func (s *Selection) add(p *Part, node string, holes []string) {
	below := within(s.names, node)
	once := !p.Whole && !covers(s.inv.Dynamic, node) && slices.ContainsFunc(below, func(name string) bool { return s.inv.Descs[name].Sem == pcp.Discrete })
	hasHole := slices.ContainsFunc(holes, func(hole string) bool { return ident.Within(hole, node) })
	switch {
	case slices.Contains(holes, node):
	case once && below[0] == node:
		p.Once = append(p.Once, node)
	case !once && !hasHole, len(below) == 0, below[0] == node,
		slices.ContainsFunc(below, func(name string) bool { return !validName(childOf(node, name)) }):
		p.Periodic, p.Metrics = append(p.Periodic, node), append(p.Metrics, below...)
	default:
		p.Split = append(p.Split, node)
		for len(below) > 0 {
			child := childOf(node, below[0])
			s.add(p, child, holes)
			below = below[len(within(below, child)):]
		}
	}
}

func covers(subtrees []string, name string) bool {
	return slices.ContainsFunc(subtrees, func(subtree string) bool { return ident.Within(name, subtree) })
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

// childOf returns the child of node that name is, or lies below.
func childOf(node, name string) string {
	component, _, _ := strings.Cut(name[len(node)+1:], ".")
	return node + "." + component
}

// Metrics returns the known metrics that are selected, sorted.
func (s *Selection) Metrics() []string {
	var names []string
	for _, p := range s.Parts {
		names = append(append(names, p.Metrics...), p.Once...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckSize refuses a selection on which pmlogger would record nothing at all.
// others is how many other metrics it records, and limit how many it can ask for at once.
func (s *Selection) CheckSize(others, limit int) error {
	once := 0
	for _, p := range s.Parts {
		once += len(p.Once)
	}
	if count := max(len(s.Metrics())-once, once); count > 0 && count+others > limit {
		return fmt.Errorf("cannot record %d metrics beside the host's %d: pmlogger can ask pmcd for only %d at once, and beyond that it records nothing\n"+
			"Choose fewer, or raise the limit with pmcd's -L", count, others, limit)
	}
	return nil
}

// CheckNames refuses subtrees that are not the agent's, or that match none of its
// metrics. A whole subtree may be empty, as may one in which the agent finds names at run time.
func (s *Selection) CheckNames(subtrees []Subtree) error {
	for _, subtree := range subtrees {
		switch {
		case !covers(s.roots, subtree.Name):
			return fmt.Errorf("cannot record %s: choose from %s, or what is below", subtree.Name, strings.Join(s.roots, ", "))
		case !subtree.Whole && !covers(s.inv.Dynamic, subtree.Name) && s.Lacks(subtree.Name):
			return fmt.Errorf("there is no metric at or below %s. %s\nTo record what appears there later, write '%[1]s.*'", subtree.Name, s.Nearest(subtree.Name))
		}
	}
	return nil
}

// Recorded returns the names that pmlogger is given.
func (s *Selection) Recorded() pmns.Set {
	var names []string
	for _, p := range s.Parts {
		names = slices.Concat(names, p.Periodic, p.Once)
	}
	return pmns.NewSet(names...)
}

// Lacks reports whether the agent is known to have no metric at or below name.
func (s *Selection) Lacks(name string) bool {
	return len(s.names) > 0 && len(within(s.names, name)) == 0
}

// Nearest returns a sentence with the agent's names that are most like one that it lacks.
func (s *Selection) Nearest(name string) string { return Nearest(name, s.names) }

// Nearest returns a sentence with the three names that are most like name, each cut to its depth.
func Nearest(name string, names []string) string {
	name = name[:min(len(name), 200)] // The work grows with its length.
	depth, distances := strings.Count(name, ".")+1, map[string]int{}
	for _, other := range names {
		parts := strings.Split(other, ".")
		other = strings.Join(parts[:min(depth, len(parts))], ".")
		if _, known := distances[other]; !known {
			distances[other] = 0
			for _, change := range udiff.Strings(name, other) {
				distances[other] += max(change.End-change.Start, len(change.New))
			}
		}
	}
	nearest := slices.SortedFunc(maps.Keys(distances), func(a, b string) int { return cmp.Or(distances[a]-distances[b], strings.Compare(a, b)) })
	return "The nearest names are: " + strings.Join(nearest[:min(3, len(nearest))], ", ")
}
