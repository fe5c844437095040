package pdu

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// valueTypes has the types that an event's parameter may have first.
var valueTypes = []pcp.Type{
	pcp.TypeInt32, pcp.TypeUint32, pcp.TypeInt64, pcp.TypeUint64, pcp.TypeFloat32, pcp.TypeFloat64,
	pcp.TypeString, pcp.TypeAggregate, pcp.TypeEvent, pcp.TypeHighResEvent,
}

// random makes well-formed messages. Its empty lists are nil, as decoded ones are.
type random struct{ *rand.Rand }

func newRandom(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0))} }

func listOf[T any](n int, next func() T) (list []T) {
	for range n {
		list = append(list, next())
	}
	return list
}

func (r random) bool() bool         { return r.IntN(2) == 0 }
func (r random) int32() int32       { return int32(r.Uint32()) }
func (r random) pmid() pcp.PMID     { return pcp.PMID(r.Uint32()) }
func (r random) pmids() []pcp.PMID  { return listOf(r.IntN(5), r.pmid) }
func (r random) indom() pcp.InDomID { return pcp.InDomID(r.Uint32()) }

func (r random) text() string {
	pieces := []string{"a", "bc", " ", "~", "\n", `"`, `\`, "é", "世", "\x01"}
	return strings.Join(listOf(r.IntN(8), func() string { return pieces[r.IntN(len(pieces))] }), "")
}

func (r random) desc() pcp.Desc {
	return pcp.Desc{PMID: r.pmid(), Type: pcp.Type(r.int32()), InDom: r.indom(), Sem: pcp.Sem(r.int32()), Units: pcp.Units(r.Uint32())}
}

func (r random) value(t pcp.Type) pcp.Value {
	switch t {
	case pcp.TypeInt32:
		return pcp.ValueOf(r.int32())
	case pcp.TypeUint32:
		return pcp.ValueOf(r.Uint32())
	case pcp.TypeInt64:
		return pcp.ValueOf(int64(r.Uint64()))
	case pcp.TypeUint64:
		return pcp.ValueOf(r.Uint64())
	case pcp.TypeFloat32:
		return pcp.ValueOf(float32(r.NormFloat64()))
	case pcp.TypeFloat64:
		return pcp.ValueOf(math.Float64frombits(r.Uint64()))
	case pcp.TypeString:
		return pcp.ValueOf(r.text())
	case pcp.TypeAggregate:
		return pcp.ValueOf([]byte(r.text() + "\x00\xff"[:r.IntN(3)]))
	case pcp.TypeEvent:
		return pcp.EventsValue(r.events(time.Microsecond)...)
	default:
		return pcp.HighResEventsValue(r.events(time.Nanosecond)...)
	}
}

func (r random) events(resolution time.Duration) []pcp.Event {
	return append([]pcp.Event{}, listOf(r.IntN(3), func() pcp.Event {
		at := time.Unix(int64(r.Uint32()), r.Int64N(1e9)).Truncate(resolution)
		if r.IntN(4) == 0 {
			return pcp.Event{Time: at, Missed: 1 + r.IntN(1000)}
		}
		return pcp.Event{Time: at, Flags: pcp.EventFlags(r.IntN(32)), Params: listOf(r.IntN(4), func() pcp.EventParam {
			return pcp.EventParam{PMID: r.pmid(), Value: r.value(valueTypes[r.IntN(8)])}
		})}
	})...)
}

func (r random) samples(t pcp.Type, n int) []pcp.Sample {
	id := r.pmid()
	return listOf(n, func() pcp.Sample { return pcp.Sample{PMID: id, Instance: r.int32(), Value: r.value(t)} })
}

func (r random) labels() pcp.Labels {
	var labels pcp.Labels
	names := []string{"a", "B", "a_b", "a0", "zone", "z"}
	for _, i := range r.Perm(len(names))[:r.IntN(len(names))] {
		l := []pcp.Label{
			pcp.NewLabel(names[i], r.text()), pcp.NewLabel(names[i], r.int32()), pcp.NewLabel(names[i], r.NormFloat64()*1e30),
			pcp.NewLabel(names[i], r.bool()), pcp.JSONLabel(names[i], `[1, "b", null]`),
		}[r.IntN(5)]
		if r.bool() {
			l = l.Optional()
		}
		labels = append(labels, l)
	}
	return labels
}

// messages returns one of each kind but Result, whose vectors do not compare field by field.
func (r random) messages() []Message {
	n := r.IntN(5)
	return []Message{
		&Error{Code: pcp.Error(r.int32()), Server: uint32(r.IntN(2))},
		&Creds{Version: uint8(r.Uint32()), Flags: uint16(r.Uint32())},
		&Attr{Key: r.int32(), Value: r.text(), Terminated: r.bool()},
		&Fetch{Slot: r.int32(), PMIDs: r.pmids()},
		&Profile{Slot: r.int32(), Exclude: r.bool(), InDoms: listOf(n, func() InDomProfile {
			return InDomProfile{InDom: r.indom(), Exclude: r.bool(), Except: listOf(r.IntN(4), r.int32)}
		})},
		&DescRequest{PMID: r.pmid()},
		&Desc{Desc: r.desc()},
		&DescsRequest{PMIDs: r.pmids()},
		&Descs{Descs: listOf(n, r.desc)},
		&InstanceRequest{Query: pcp.InstanceQuery{InDom: r.indom(), ID: r.int32(), Name: r.text()}},
		&Instances{InDom: r.indom(), Instances: listOf(n, func() pcp.Instance { return pcp.Instance{ID: r.int32(), Name: r.text()} })},
		&TextRequest{Ident: r.Uint32(), Kind: r.int32()},
		&Text{Ident: r.Uint32(), Text: r.text()},
		&IDs{Status: r.int32(), PMIDs: r.pmids()},
		&Names{Names: listOf(n, r.text), Subtree: listOf(n*r.IntN(2), r.bool)},
		&Names{Code: pcp.ErrName},
		&Children{WantStatus: r.bool(), Name: r.text()},
		&Traverse{Name: r.text()},
		&LabelRequest{Ident: r.Uint32(), Level: pcp.Level(r.int32())},
		&Labels{Ident: r.Uint32(), Level: pcp.LevelInstances, Sets: listOf(n, func() LabelSet {
			if r.IntN(5) == 0 {
				return LabelSet{Instance: r.int32(), Code: pcp.ErrInstance}
			}
			set, _ := NewLabelSet(pcp.LevelInstances, pcp.LabelSet{Instance: r.int32(), Labels: r.labels()})
			return set
		})},
	}
}

func vectorOf(t testing.TB, typ pcp.Type, samples []pcp.Sample) *Vector {
	t.Helper()
	v := new(Vector)
	v.Reset(0, typ)
	for _, s := range samples {
		if err := v.AddValue(s.Value); err != nil {
			t.Fatal(err)
		}
		v.PMID, v.Instances = s.PMID, append(v.Instances, s.Instance)
	}
	return v
}
