package pdu

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pmdago/pmda/pcp"
)

func (r random) relayedResult() *Result {
	m := new(Result)
	for range 1 + r.IntN(5) {
		v, t := new(Vector), valueTypes[r.IntN(len(valueTypes))]
		v.Reset(r.pmid(), t)
		for i := range []int{0, 1, 3, 3, 600}[r.IntN(5)] {
			_ = v.AddValue(r.value(t)) // it is of the right type, and small
			v.Instances = append(v.Instances, int32(i))
		}
		m.Vectors = append(m.Vectors, v)
	}
	return m
}

func TestARelayedResultIsTheSameResult(t *testing.T) {
	var relay Relay
	var gather Gather
	for seed := range uint64(200) {
		sent := newRandom(seed).relayedResult()
		parts, _ := gather.Encode(sent)
		got, err := relay.Decode(bytes.Join(parts, nil), len(sent.Vectors))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		var relayed Result
		for _, v := range got.Vectors {
			out := &Vector{PMID: v.PMID}
			out.Append(v, v.Instances)
			relayed.Vectors = append(relayed.Vectors, out)
		}
		if !bytes.Equal(Append(nil, 0, &relayed), Append(nil, 0, sent)) {
			t.Fatalf("seed %d: %v became %v", seed, sent.Vectors, relayed.Vectors)
		}
	}
}

func TestWhatARelayAcceptsIsWellFormed(t *testing.T) {
	var relay Relay
	for seed := range uint64(2000) {
		r := newRandom(seed)
		sent := r.relayedResult()
		p := Append(nil, 0, sent)
		p[HeaderSize+r.IntN(min(len(p)-HeaderSize, 200))] ^= 1 << r.IntN(8)
		got, err := relay.Decode(p, len(sent.Vectors))
		if errors.Is(err, ErrMalformed) {
			continue
		}
		if _, err := Decode(Append(nil, 0, got)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestAppendLeavesItsSourcesAlone(t *testing.T) {
	var src, out Vector
	src.Reset(1, pcp.TypeUint64)
	src.AddNumber(1)
	src.AddNumber(2)
	before := slices.Clone(src.Data)
	out.Append(&src, []int32{0, 1})
	out.Append(&src, []int32{2, 3})
	if samples, err := out.Samples(pcp.TypeUint64); err != nil || len(samples) != 4 || samples[3].Value.String() != "2" {
		t.Errorf("got %v, %v", samples, err)
	}
	out.Empty()
	out.Append(&src, []int32{0, 1})
	out.Reset(1, pcp.TypeUint64)
	if out.AddNumber(9); !bytes.Equal(src.Data, before) {
		t.Error("a vector wrote to memory that it had borrowed")
	}
}

func TestHubMessagesDecodeAsEncoded(t *testing.T) {
	labels := pcp.Labels{pcp.JSONLabel("a", `[1]`), pcp.JSONLabel("b", `"x"`).Optional()}
	for _, m := range []Message{
		&Hello{Version: 1, Name: "shop", Replica: "a", Started: time.Unix(1, 2)},
		&Welcome{Version: 1, Refusal: "no", Prefix: "hub.shop", Timeout: time.Second},
		&Notice{Text: "text"}, &DescribeRequest{Known: 1 << 40}, &RowsRequest{InDom: 7},
		&Rows{Rows: []Row{{ID: 1, Fixed: true, Name: "a b"}, {}}},
		&Description{
			Revision: 2, Probe: 3, Labels: labels, InDoms: []InDomDescription{{4, "help", labels, true}},
			Metrics: []MetricDescription{{"a", []string{"b"}, newRandom(1).desc(), "help", labels, Own}, {}},
		},
	} {
		if got, err := Decode(Append(nil, 0, m)); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("%+v became %+v, %v", m, got, err)
		}
	}
}
