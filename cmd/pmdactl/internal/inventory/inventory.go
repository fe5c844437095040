// Package inventory asks a running agent for all that it declares: its metrics
// and instance domains, with their help and labels. It fetches no values.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// An Inventory is what one agent declares.
type Inventory struct {
	Domain        int
	Labels        pcp.Labels
	ClusterLabels map[int]pcp.Labels
	Metrics       []Metric      // by name
	InDoms        []InDom       // by id
	Undescribed   []pmcd.Metric // names for which it has no descriptor
}

// A Metric is one PMID, under the first of its names.
type Metric struct {
	Name    string
	Aliases []string
	Desc    pcp.Desc
	Help    string // a line, and then any longer description
	Labels  pcp.Labels
}

// An InDom is an instance domain as it is at present.
type InDom struct {
	ID             pcp.InDomID
	Help           string
	Labels         pcp.Labels
	Instances      []pcp.Instance
	InstanceLabels map[int32]pcp.Labels
}

// Read makes the inventory of the listed metrics of the agent with a domain.
// Whatever the agent refuses to tell is left empty.
func Read(ctx context.Context, c *pmcd.Client, domain int, listed []pmcd.Metric) (*Inventory, error) {
	inv := &Inventory{Domain: domain, ClusterLabels: map[int]pcp.Labels{}}
	q := &querier{client: c}
	inv.Labels = q.labels(ctx, pcp.Subject{Level: pcp.LevelDomain, PMID: pcp.NewPMID(domain, 0, 0)})
	indexes, indoms := map[pcp.PMID]int{}, map[pcp.InDomID]bool{pcp.NullInDom: true}
	for _, m := range listed {
		id := m.Desc.PMID
		if m.Err != nil {
			inv.Undescribed = append(inv.Undescribed, m)
			continue
		}
		if i, seen := indexes[id]; seen {
			if first := &inv.Metrics[i]; m.Name != first.Name && !slices.Contains(first.Aliases, m.Name) {
				first.Aliases = append(first.Aliases, m.Name)
			}
			continue
		}
		indexes[id] = len(inv.Metrics)
		subject := pcp.Subject{Level: pcp.LevelMetric, PMID: id}
		inv.Metrics = append(inv.Metrics, Metric{Name: m.Name, Desc: m.Desc, Help: q.help(ctx, subject), Labels: q.labels(ctx, subject)})
		if _, seen := inv.ClusterLabels[id.Cluster()]; !seen {
			cluster := pcp.NewPMID(id.Domain(), id.Cluster(), 0)
			inv.ClusterLabels[id.Cluster()] = q.labels(ctx, pcp.Subject{Level: pcp.LevelCluster, PMID: cluster})
		}
		if !indoms[m.Desc.InDom] {
			indoms[m.Desc.InDom] = true
			inv.InDoms = append(inv.InDoms, q.inDom(ctx, m.Desc.InDom, domain))
		}
		if q.err != nil {
			return nil, fmt.Errorf("describing %s: %w", m.Name, q.err)
		}
	}
	slices.SortFunc(inv.Metrics, func(a, b Metric) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(inv.InDoms, func(a, b InDom) int { return cmp.Compare(a.ID, b.ID) })
	return inv, q.err
}

// A querier remembers the error that ended its connection, and ignores others.
type querier struct {
	client *pmcd.Client
	err    error
}

func (q *querier) note(err error) {
	if q.err == nil && pmcd.IsDrop(err) {
		q.err = err
	}
}

func (q *querier) labels(ctx context.Context, s pcp.Subject) pcp.Labels {
	sets, err := q.client.Labels(ctx, s)
	if q.note(err); len(sets) == 0 {
		return nil
	}
	return sets[0].Labels()
}

func (q *querier) help(ctx context.Context, s pcp.Subject) string {
	oneLine, long, err := q.client.Help(ctx, s)
	q.note(err)
	return JoinHelp(oneLine, long)
}

func (q *querier) inDom(ctx context.Context, id pcp.InDomID, domain int) InDom {
	d := InDom{ID: id}
	if id.Domain() != domain {
		return d // pmcd would ask the agent that it belongs to
	}
	subject := pcp.Subject{Level: pcp.LevelInDom, InDom: id}
	d.Help, d.Labels = q.help(ctx, subject), q.labels(ctx, subject)
	var err error
	if d.Instances, err = q.client.Instances(ctx, id); err == nil {
		d.InstanceLabels, err = q.client.InstanceLabels(ctx, id)
	}
	q.note(err)
	return d
}

// JoinHelp makes one text of PCP's two, without repeating a line that starts both.
func JoinHelp(oneLine, long string) string {
	oneLine, long = strings.TrimSpace(oneLine), strings.TrimRight(long, " \t\r\n")
	if first, _, _ := strings.Cut(long, "\n"); strings.TrimSpace(first) == oneLine || oneLine == "" {
		return strings.TrimSpace(long)
	}
	return strings.TrimSpace(oneLine + "\n" + long)
}

// InstanceLabelNames returns the sorted names of the labels that any instance has.
func (d InDom) InstanceLabelNames() []string {
	return LabelNames(slices.Collect(maps.Values(d.InstanceLabels))...)
}

// LabelNames returns the sorted names of the labels in any of the sets.
func LabelNames(sets ...pcp.Labels) (names []string) {
	for _, l := range slices.Concat(sets...) {
		names = append(names, l.Name())
	}
	slices.Sort(names)
	return slices.Compact(names)
}
