package view

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A row of the live view is a metric, one of its instances, both if it has a
// single value, or a folded metric or subtree.
type row struct {
	name   string  // of the metric or the subtree
	metric *Metric // nil for a subtree
	value  *Value
	folded *foldedRows
	rank   float64 // higher comes first, unless the order is by name
}

func (r row) isInstance() bool { return r.value != nil && r.metric.Desc.InDom != pcp.NullInDom }

func (r row) key() seriesKey {
	if r.isInstance() {
		return seriesKey{r.name, r.value.Instance}
	}
	return seriesKey{metric: r.name}
}

func (r row) title() string {
	if r.metric == nil {
		return Escape(r.name) + ".*"
	}
	return Escape(r.name)
}

// foldedRows counts what a folded row hides.
type foldedRows struct{ metrics, values int }

func (f foldedRows) String() string {
	if f.metrics == 0 {
		return "▸ " + Plural(f.values, "value")
	}
	return "▸ " + Plural(f.metrics, "metric") + ", " + Plural(f.values, "value")
}

// A sortOrder says which rows come first.
type sortOrder int

const (
	byName sortOrder = iota // as the agent lists them
	byRate
	byValue
)

var sortOrderNames = []string{"name", "rate", "value"}

func (o sortOrder) String() string  { return sortOrderNames[o] }
func (o sortOrder) next() sortOrder { return (o + 1) % sortOrder(len(sortOrderNames)) }

// A rowSelector filters, sorts and folds the rows of a snapshot. The zero value keeps them all.
type rowSelector struct {
	history      History
	query        string
	changingOnly bool
	order        sortOrder
	folded       map[string]bool // metrics and subtrees, by name
}

func (s *rowSelector) rowsOf(snapshot *Snapshot) []row {
	words := searchWords(s.query)
	var groups [][]row // each is a metric with its instances, or one folded row
	foldedAt := map[string]int{}
	for i := range snapshot.Metrics {
		group := s.metricRows(&snapshot.Metrics[i], words)
		if group == nil {
			continue
		}
		name, folded := s.outermostFold(group[0].name)
		if !folded {
			groups = append(groups, group)
			continue
		}
		if _, seen := foldedAt[name]; !seen {
			foldedAt[name] = len(groups)
			groups = append(groups, []row{{name: name, folded: new(foldedRows), rank: math.Inf(-1)}})
		}
		groups[foldedAt[name]][0].absorb(group)
	}
	if s.order != byName {
		slices.SortStableFunc(groups, func(a, b []row) int { return byRank(a[0], b[0]) })
	}
	return slices.Concat(groups...)
}

// absorb makes a folded row stand for a metric's rows too.
func (r *row) absorb(group []row) {
	if r.name == group[0].name {
		r.metric = group[0].metric
	} else {
		r.folded.metrics++
	}
	for _, hidden := range group {
		if hidden.value != nil {
			r.folded.values++
		}
	}
	r.rank = max(r.rank, group[0].rank)
}

func byRank(a, b row) int { return cmp.Compare(b.rank, a.rank) }

// metricRows returns m's own row and those of its instances, or nil if the filters leave nothing of it.
func (s *rowSelector) metricRows(m *Metric, words []string) []row {
	words = missingWords(m.Name, words)
	head := row{name: m.Name, metric: m, rank: math.Inf(-1)}
	var values []row
	for i, v := range m.Values {
		past := s.history.of(*m, v)
		if len(missingWords(v.Instance.Name, words)) == 0 && (!s.changingOnly || past.changing()) {
			values = append(values, row{name: m.Name, metric: m, value: &m.Values[i], rank: s.rank(m.Desc, v.Value, past)})
		}
	}
	switch {
	case values == nil && (len(words) > 0 || s.changingOnly):
		return nil
	case values != nil && m.Desc.InDom == pcp.NullInDom:
		return values[:1]
	case values != nil && s.order != byName:
		slices.SortStableFunc(values, byRank)
		head.rank = values[0].rank
	}
	return append([]row{head}, values...)
}

// rank puts sizes and times on one scale each, and what has no rate or no number last.
func (s *rowSelector) rank(desc pcp.Desc, v pcp.Value, past *series) float64 {
	x, known := v.Float64()
	if s.order == byRate {
		x, known = past.rate()
		known = known && (desc.Sem == pcp.Counter || pdu.HoldsEvents(desc.Type))
	}
	if !known || math.IsNaN(x) {
		return math.Inf(-1)
	}
	return x * baseScale(desc.Units)
}

// outermostFold returns the shortest folded name at or above a metric's.
func (s *rowSelector) outermostFold(metric string) (name string, found bool) {
	for above := metric; above != ""; above = parentName(above) {
		if s.folded[above] {
			name, found = above, true
		}
	}
	return name, found
}

func (s *rowSelector) addFold(name string) {
	if s.folded == nil {
		s.folded = map[string]bool{}
	}
	s.folded[name] = true
}

// toggleAllFolds unfolds everything or, if nothing is folded, folds every level
// below the subtree that all metrics share.
func (s *rowSelector) toggleAllFolds(snapshot *Snapshot) {
	if len(s.folded) > 0 || len(snapshot.Metrics) == 0 {
		s.folded = nil
		return
	}
	shared := parentName(snapshot.Metrics[0].Name)
	for _, m := range snapshot.Metrics {
		for shared != "" && !ident.Within(m.Name, shared) {
			shared = parentName(shared)
		}
	}
	for _, m := range snapshot.Metrics {
		if hasInstances(&m) {
			s.addFold(m.Name)
		}
		for above := parentName(m.Name); len(above) > len(shared); above = parentName(above) {
			s.addFold(above)
		}
	}
}

func hasInstances(m *Metric) bool { return m.Desc.InDom != pcp.NullInDom && len(m.Values) > 0 }

func parentName(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }
