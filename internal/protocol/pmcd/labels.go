package pmcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Labels returns the label sets at one level, as they were sent. For
// [pcp.LevelDomain], s.PMID supplies the domain.
func (c *Client) Labels(ctx context.Context, s pcp.Subject) ([]pdu.LabelSet, error) {
	request := &pdu.LabelRequest{Level: s.Level}
	switch s.Level {
	case pcp.LevelContext:
		request.Ident = uint32(pcp.NullPMID)
	case pcp.LevelDomain:
		request.Ident = uint32(s.PMID.Domain())
	case pcp.LevelInDom, pcp.LevelInstances:
		request.Ident = uint32(s.InDom)
	case pcp.LevelCluster, pcp.LevelMetric:
		request.Ident = uint32(s.PMID)
	}
	answer, err := ask[*pdu.Labels](ctx, c, request, pdu.TypeLabels)
	if err != nil {
		return nil, err
	}
	if answer.Ident != request.Ident || answer.Level != request.Level {
		return nil, fmt.Errorf("%w: asked about %v %#x, answered about %v %#x",
			ErrOutOfStep, request.Level, request.Ident, answer.Level, answer.Ident)
	}
	return answer.Sets, nil
}

// LabelSubjects returns the levels whose labels apply to all of a metric's
// values, from the weakest to the strongest.
func LabelSubjects(desc pcp.Desc) []pcp.Subject {
	subjects := []pcp.Subject{{Level: pcp.LevelDomain, PMID: pcp.NewPMID(desc.PMID.Domain(), 0, 0)}}
	if desc.InDom != pcp.NullInDom {
		subjects = append(subjects, pcp.Subject{Level: pcp.LevelInDom, InDom: desc.InDom})
	}
	return append(subjects,
		pcp.Subject{Level: pcp.LevelCluster, PMID: desc.PMID &^ pcp.MaxItem},
		pcp.Subject{Level: pcp.LevelMetric, PMID: desc.PMID})
}

// MetricLabels merges the labels of [LabelSubjects]. A level that the peer
// refuses has none.
func (c *Client) MetricLabels(ctx context.Context, desc pcp.Desc) (pcp.Labels, error) {
	var merged pcp.Labels
	for _, s := range LabelSubjects(desc) {
		sets, err := c.Labels(ctx, s)
		if err != nil && !IsRefusal(err) {
			return nil, err
		}
		if len(sets) > 0 {
			merged = MergeLabels(merged, sets[0].Labels())
		}
	}
	return merged, nil
}

// InstanceLabels returns each instance's own labels, or none if refused.
func (c *Client) InstanceLabels(ctx context.Context, indom pcp.InDomID) (map[int32]pcp.Labels, error) {
	sets, err := c.Labels(ctx, pcp.Subject{Level: pcp.LevelInstances, InDom: indom})
	if err != nil && !IsRefusal(err) {
		return nil, err
	}
	labels := make(map[int32]pcp.Labels, len(sets))
	for _, set := range sets {
		labels[set.Instance] = set.Labels()
	}
	return labels, nil
}

// MergeLabels returns both sets sorted by name, with strong's winning a clash.
func MergeLabels(weak, strong pcp.Labels) pcp.Labels {
	merged := slices.Concat(strong, weak)
	slices.SortStableFunc(merged, func(a, b pcp.Label) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(merged, func(a, b pcp.Label) bool { return a.Name() == b.Name() })
}
