package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A labelSink takes the labels of one instance after another.
type labelSink interface {
	Add(instance int32, labels pcp.Labels)
	Instances(yield func(int32) bool)
	Len() int
}

// A labelList is the labelSink for a handler that wraps the registry.
type labelList struct{ sets []pcp.LabelSet }

func (l *labelList) Add(instance int32, labels pcp.Labels) {
	l.sets = append(l.sets, pcp.LabelSet{Instance: instance, Labels: slices.Clone(labels)})
}

func (l *labelList) Instances(yield func(int32) bool) {
	for _, set := range l.sets {
		if !yield(set.Instance) {
			return
		}
	}
}

func (l *labelList) Len() int { return len(l.sets) }

// EncodedLabels implements answer.Lists.
func (r *Registry) EncodedLabels(ctx context.Context, id pcp.InDomID, newReply func() *pdu.LabelBuilder) (*pdu.Encoded, error) {
	reply, err := instanceLabels(ctx, r, id, newReply)
	return reply.Finish(), err
}

// instanceLabels returns a sink that has the labels of a domain's instances. An unknown
// domain has none, as an error would cost the client its labels at every level.
func instanceLabels[S labelSink](ctx context.Context, r *Registry, id pcp.InDomID, newSink func() S) (S, error) {
	if id == pcp.NullInDom {
		return newSink(), nil
	}
	d, err := r.findInDom(ctx, id)
	if errors.Is(err, pcp.ErrInDom) {
		return newSink(), nil
	} else if err != nil {
		return newSink(), err
	}
	sink, byTable := newSink(), make([]labelList, len(d.tables))
	direct := sink.Add
	succeeded, err := r.callTables(ctx, d, guard.Labels, func(ctx context.Context, i int) error {
		if len(d.tables) == 1 { // Nothing needs merging, so no row's labels are kept.
			return d.tables[i].Rows.Labels(ctx, direct)
		}
		return d.tables[i].Rows.Labels(ctx, byTable[i].Add)
	})
	if err != nil {
		sink = newSink() // A late call may still add to the first.
	}
	var sets []pcp.LabelSet
	for _, i := range succeeded {
		sets = mergeLabelSets(sets, byTable[i].sets)
	}
	for _, set := range sets {
		sink.Add(set.Instance, set.Labels)
	}
	if addGone(sink, d.history.GoneLabels(client.From(ctx), sink.Instances, err != nil)); sink.Len() > 0 {
		return sink, nil
	}
	return sink, err
}

// addGone adds the labels of the instances that have gone from each table.
func addGone(sink labelSink, byTable [][]pcp.LabelSet) {
	var gone []pcp.LabelSet
	for _, list := range byTable {
		gone = mergeLabelSets(gone, list)
	}
	for _, set := range gone {
		sink.Add(set.Instance, set.Labels)
	}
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
		if i, labelled := place[set.Instance]; labelled {
			sets[i].Labels = fields.Fill(sets[i].Labels, set.Labels)
		} else {
			sets = append(sets, set)
		}
	}
	return sets
}
