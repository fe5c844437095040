package status

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A querier asks pmcd about one agent. It remembers the error that ended the connection.
type querier struct {
	client   *pmcd.Client
	names    []string // the agent's metrics; none unless it answers
	recorded install.RecordedNames
	err      error
}

func (q *querier) note(err error) {
	if pmcd.IsDrop(err) {
		q.err = cmp.Or(q.err, err)
	}
}

// A row is the values that some metrics have for one instance, by the metrics' last names.
type row struct {
	instance string
	values   map[string]pcp.Value
}

func (r row) text(column string) string {
	text, _ := pcp.As[string](r.values[column])
	return text
}

func (r row) number(column string) float64 {
	x, _ := r.values[column].Float64()
	return x
}

// rows fetches those of the columns below prefix that share the first one's instances. A
// metric that is absent or fails is left out. The rows are sorted by name.
func (q *querier) rows(ctx context.Context, prefix string, columns ...string) []row {
	byID, inDom := map[int32]map[string]pcp.Value{}, pcp.NullInDom
	for i, column := range columns {
		desc, err := q.client.Metric(ctx, prefix+"."+column)
		if i == 0 && err == nil {
			inDom = desc.InDom
		}
		if q.note(err); err != nil || desc.InDom != inDom {
			continue
		}
		samples, err := q.client.Samples(ctx, desc)
		q.note(err)
		for _, s := range samples {
			if byID[s.Instance] == nil {
				byID[s.Instance] = map[string]pcp.Value{}
			}
			byID[s.Instance][column] = s.Value
		}
	}
	instances := []pcp.Instance{{ID: pcp.NoInstance}}
	if inDom != pcp.NullInDom {
		var err error
		instances, err = q.client.Instances(ctx, inDom)
		q.note(err)
	}
	var rows []row
	for _, instance := range instances {
		if values := byID[instance.ID]; values != nil {
			rows = append(rows, row{instance.Name, values})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.instance, b.instance) })
	return rows
}

// prefixesOf returns each prefix below which the agent has all of the names.
func (q *querier) prefixesOf(first string, others ...string) (prefixes []string) {
	for _, name := range q.names {
		prefix, found := strings.CutSuffix(name, "."+first)
		if found && !slices.ContainsFunc(others, func(other string) bool { return !q.has(prefix + "." + other) }) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

func (q *querier) has(name string) bool {
	_, found := slices.BinarySearch(q.names, name)
	return found
}
