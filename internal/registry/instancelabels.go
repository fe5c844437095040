package registry

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

func (r *Registry) instanceLabels(ctx context.Context, id pcp.InDomID) ([]pcp.LabelSet, error) {
	d, err := r.findLabelled(ctx, id)
	if d == nil {
		return nil, err
	}
	sets, err := r.collectLabels(ctx, *d)
	instances := func(yield func(int32) bool) {
		for _, set := range sets {
			if !yield(set.Instance) {
				return
			}
		}
	}
	if sets = append(sets, goneLabels(ctx, d.history, instances, err)...); len(sets) == 0 {
		return nil, err
	}
	return sets, nil
}

// EncodedLabels implements answer.Lists.
func (r *Registry) EncodedLabels(ctx context.Context, id pcp.InDomID, newReply func() *pdu.LabelBuilder) (*pdu.Encoded, error) {
	d, err := r.findLabelled(ctx, id)
	if d == nil {
		return newReply().Finish(), err
	}
	reply := newReply()
	if len(d.tables) == 1 { // Nothing needs merging, so each row is encoded as it comes.
		add := reply.Add
		_, err = r.callTables(ctx, *d, guard.Labels, func(ctx context.Context, _ int) error { return d.tables[0].Rows.Labels(ctx, add) })
		if err != nil {
			reply = newReply() // A late call may still add to the first.
		}
	} else {
		var sets []pcp.LabelSet
		sets, err = r.collectLabels(ctx, *d)
		for _, set := range sets {
			reply.Add(set.Instance, set.Labels)
		}
	}
	for _, set := range goneLabels(ctx, d.history, reply.Instances, err) {
		reply.Add(set.Instance, set.Labels)
	}
	if reply.Len() == 0 && err != nil {
		return nil, err
	}
	return reply.Finish(), nil
}

// findLabelled is findInDom, but returns neither a view nor an error for an unknown
// domain. An error would cost the client its labels at every level.
func (r *Registry) findLabelled(ctx context.Context, id pcp.InDomID) (*inDomView, error) {
	if id == pcp.NullInDom {
		return nil, nil
	}
	d, err := r.findInDom(ctx, id)
	if errors.Is(err, pcp.ErrInDom) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &d, nil
}

// collectLabels returns the labels of the current rows of d, and an error if all its tables failed.
func (r *Registry) collectLabels(ctx context.Context, d inDomView) (sets []pcp.LabelSet, err error) {
	byTable := make([][]pcp.LabelSet, len(d.tables))
	succeeded, err := r.callTables(ctx, d, guard.Labels, func(ctx context.Context, i int) error {
		var copies pcp.Labels // One array for many rows is cheaper than one for each.
		return d.tables[i].Rows.Labels(ctx, func(id int32, labels pcp.Labels) {
			start := len(copies)
			copies = append(copies, labels...)
			byTable[i] = append(byTable[i], pcp.LabelSet{Instance: id, Labels: slices.Clip(copies[start:])})
			if len(copies) > 1024 {
				copies = make(pcp.Labels, 0, 1024+256)
			}
		})
	})
	for _, i := range succeeded {
		sets = mergeLabelSets(sets, byTable[i])
	}
	return sets, err
}

// goneLabels returns the labels that went with the client's last fetch, for the
// instances that are not among the current ones, whose collection ended with err.
func goneLabels(ctx context.Context, history *fetched.History, current iter.Seq[int32], err error) (gone []pcp.LabelSet) {
	earlier := history.Labels(client.From(ctx), err != nil)
	if len(earlier) == 0 {
		return nil
	}
	present := map[int32]bool{}
	for id := range current {
		present[id] = true
	}
	for _, list := range earlier {
		gone = mergeLabelSets(gone, slices.DeleteFunc(list, func(set pcp.LabelSet) bool { return present[set.Instance] }))
	}
	return gone
}

// mergeLabelSets adds more to sets. Where both label an instance, sets wins.
func mergeLabelSets(sets, more []pcp.LabelSet) []pcp.LabelSet {
	if len(sets) == 0 {
		return more
	}
	place := make(map[int32]int, len(sets))
	for i, set := range sets {
		place[set.Instance] = i
	}
	for _, set := range more {
		i, ok := place[set.Instance]
		if !ok {
			sets = append(sets, set)
			continue
		}
		for _, l := range set.Labels {
			if !slices.ContainsFunc(sets[i].Labels, func(have pcp.Label) bool { return have.Name() == l.Name() }) {
				sets[i].Labels = append(slices.Clip(sets[i].Labels), l)
			}
		}
	}
	return sets
}
