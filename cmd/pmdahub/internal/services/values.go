package services

import (
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

var singleValue = &translation{ids: []int32{pcp.NoInstance}}

// partOf checks a process's values against the descriptor that clients have, and
// gives them the table's instance ids. Usually it does not touch the values.
func (j *job) partOf(call Call, b *binding, v *pdu.Vector, began time.Time) (part, error) {
	switch {
	case v.PMID != b.own.PMID:
		return part{}, fmt.Errorf("the values of %v came in its place", v.PMID)
	case v.Code == pcp.ErrPMID || v.Code == 0 && len(v.Instances) == 0:
		return part{}, nil
	case v.Code < pcp.ErrNotImplemented: // the last of PCP's codes
		return part{code: pcp.ErrGeneric}, nil
	case v.Code < 0:
		return part{code: v.Code}, nil
	case !v.Holds(b.own.Type):
		return part{}, fmt.Errorf("its values are not of its type, %v: %w", b.own.Type, pcp.ErrType)
	case b.own.InDom == pcp.NullInDom && (len(v.Instances) > 1 || v.Instances[0] != pcp.NoInstance):
		return part{}, fmt.Errorf("its values have instances, and its descriptor has none: %w", pcp.ErrInstance)
	}
	tr, err := b.translate(call, v.Instances, began)
	if err != nil {
		return part{}, err
	}
	keep := func(id int32) bool { return id != leftOut }
	partial := tr.partial
	if wants := j.profile.of(b.metric.inDom); wants != nil && b.histogram == nil {
		keep = func(id int32) bool { return id != leftOut && wants(id) }
		partial = slices.ContainsFunc(tr.ids, func(id int32) bool { return !keep(id) })
	}
	if t := b.metric.desc.Type; partial || t != b.own.Type || pdu.HoldsEvents(t) {
		return j.rewrite(b, v, tr.ids, keep)
	}
	return part{values: v, instances: tr.ids}, nil
}

// translate returns the table's ids for a vector's instances. It has them listed
// if one is new, but only once in the fetch that began at that time.
func (b *binding) translate(call Call, own []int32, began time.Time) (*translation, error) {
	f := b.mapping
	if f == nil {
		return singleValue, nil
	}
	if f.process.isPushed() {
		f.listedFor, f.listedAt = call.Client, began
		return &translation{ids: own}, nil
	}
	if f.listedAt.Before(began) {
		f.listedFor = nil
	} else if f.listErr != nil {
		return nil, f.listErr
	}
	for _, known := range []*translation{b.last, f.last} {
		if known != nil && known.listing == f.listing && slices.Equal(known.own, own) {
			b.last = known
			return known, nil
		}
	}
	var tr *translation
	complete := false
	if f.listing != nil {
		tr, complete = f.listing.translate(own)
	}
	if !complete && (f.listing == nil || f.listedAt.Before(began)) {
		f.listErr = f.list(call)
		if f.listedFor, f.listedAt = call.Client, time.Now(); f.listErr != nil {
			return nil, f.listErr
		}
		tr, complete = f.listing.translate(own)
	}
	if complete {
		b.last, f.last = tr, tr
	}
	return tr, nil
}

// rewrite copies the values to keep, in the type and with the ids that clients know.
func (j *job) rewrite(b *binding, v *pdu.Vector, ids []int32, keep func(int32) bool) (part, error) {
	samples, err := v.Samples(b.own.Type)
	if err != nil {
		return part{}, err
	}
	out, t := new(pdu.Vector), b.metric.desc.Type
	if t == pcp.TypeStaticAggregate {
		t = pcp.TypeAggregate // the same on the wire, and what a pcp.Value has
	}
	out.Reset(v.PMID, t)
	for i, sample := range samples {
		if !keep(ids[i]) {
			continue
		}
		value := shape.Convert(sample.Value, t)
		if pdu.HoldsEvents(t) {
			value = j.process.view.translateEvents(value)
		}
		if err := out.AddValue(value); err != nil {
			return part{}, err
		}
		out.Instances = append(out.Instances, ids[i])
	}
	if len(out.Instances) == 0 {
		return part{}, nil
	}
	return part{values: out, instances: out.Instances}, nil
}

// translateEvents gives parameters the table's ids. It leaves out one that is not
// a metric of the process, or is not of that metric's type.
func (v *view) translateEvents(value pcp.Value) pcp.Value {
	events := slices.Clone(value.Events())
	for i, event := range events {
		events[i].Params = nil
		for _, param := range event.Params {
			if b := v.byOwnID[param.PMID]; b != nil && b.own.Type == param.Value.Type() {
				desc := b.metric.desc
				events[i].Params = append(events[i].Params, pcp.EventParam{PMID: desc.PMID, Value: shape.Convert(param.Value, desc.Type)})
			}
		}
	}
	if value.Type() == pcp.TypeHighResEvent {
		return pcp.HighResEventsValue(events...)
	}
	return pcp.EventsValue(events...)
}
