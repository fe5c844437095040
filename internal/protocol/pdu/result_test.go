package pdu

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func TestResultsRoundTripWholeAndGathered(t *testing.T) {
	var gather Gather // reused, as a connection does
	for seed := range uint64(30) {
		r := newRandom(seed)
		result := &Result{Seconds: int64(r.int32()), Fraction: r.Int64N(1e6)}
		var want [][]pcp.Sample
		var typs []pcp.Type
		size := 0
		for range 1 + r.IntN(6) {
			typ := valueTypes[r.IntN(len(valueTypes))]
			samples := r.samples(typ, []int{0, 1, 3, 600}[r.IntN(4)]) // 600 get a part of their own
			v := vectorOf(t, typ, samples)
			if r.IntN(6) == 0 {
				v.Code, samples = pcp.ErrAgain, nil
			}
			result.Vectors, want, typs, size = append(result.Vectors, v), append(want, samples), append(typs, typ), size+v.Size()
		}
		parts, length := gather.Encode(result)
		if fixed := len(Append(nil, 0, &Result{})); length != fixed+size {
			t.Fatalf("seed %d: %d bytes, but the vectors claim %d", seed, length-fixed, size)
		}
		for _, p := range []PDU{Append([]byte("odd"), 0, result)[3:], bytes.Join(parts, nil)} {
			got := decode(t, p).(*Result)
			if len(p) != length || int(be.Uint32(p)) != length || got.Seconds != result.Seconds || got.Fraction != result.Fraction || len(got.Vectors) != len(want) {
				t.Fatalf("seed %d: got %s", seed, Describe(p))
			}
			for i, v := range got.Vectors {
				samples, err := v.Samples(typs[i])
				if err != nil || v.Code != result.Vectors[i].Code || len(samples)+len(want[i]) > 0 && !reflect.DeepEqual(samples, want[i]) {
					t.Fatalf("seed %d: got %v, %v; want %v", seed, v, err, result.Vectors[i])
				}
			}
		}
	}
}

func TestSteadyFetchAllocatesNothing(t *testing.T) {
	request := Append(nil, 0, &Fetch{PMIDs: []pcp.PMID{1, 2}})
	everything := Append(nil, 0, &Profile{})
	var (
		fetch         Fetch
		profile       Profile
		gather        Gather
		number, words Vector
		instances     = make([]int32, 1000)
		result        = Result{Vectors: []*Vector{&number, &words}}
	)
	allocs := testing.AllocsPerRun(10, func() {
		err := errors.Join(profile.Decode(everything), fetch.Decode(request))
		number.Reset(1, pcp.TypeUint64)
		words.Reset(2, pcp.TypeString)
		for i := 0; i < len(instances) && err == nil; i++ {
			number.AddNumber(uint64(i))
			err = words.AddBytes("text")
		}
		if err != nil {
			t.Fatal(err)
		}
		number.Instances, words.Instances = instances, instances
		gather.Encode(&result)
	})
	if allocs != 0 {
		t.Errorf("%v allocations a fetch", allocs)
	}
}

func TestValueSizeLimit(t *testing.T) {
	huge := strings.Repeat("x", MaxPayload+1)
	for typ, longest := range map[pcp.Type]int{pcp.TypeString: MaxPayload - 1, pcp.TypeAggregate: MaxPayload} {
		var v Vector
		v.Reset(1, typ)
		if err := v.AddBytes(huge[:longest+1]); !errors.Is(err, pcp.ErrTooBig) || len(v.Data) != 0 {
			t.Errorf("%v past the limit: %v", typ, err)
		}
		if err := v.AddBytes(huge[:longest]); err != nil || v.ValueType() != typ || blockLength(be.Uint32(v.Data)) != 1<<24-1 {
			t.Errorf("%v at the limit: %v", typ, err)
		}
	}
}

func TestNULDoesNotCutAString(t *testing.T) {
	samples, err := vectorOf(t, pcp.TypeString, []pcp.Sample{{Value: pcp.ValueOf("a\x00b")}}).Samples(pcp.TypeString)
	if err != nil || samples[0].Value.String() != "a\uFFFDb" {
		t.Errorf("got %v, %v", samples, err)
	}
}

func TestValuesOfTheWrongTypeAreRefused(t *testing.T) {
	r := newRandom(1)
	for _, have := range valueTypes {
		for _, want := range valueTypes {
			if have == want {
				continue
			}
			v := vectorOf(t, have, r.samples(have, 1))
			if err := v.AddValue(r.value(want)); !errors.Is(err, pcp.ErrType) {
				t.Errorf("adding %v to %v: %v", want, have, err)
			}
			untyped := v.Format == FormatInline && numberSize(want) == 4 // nothing on the wire tells these apart
			if _, err := v.Samples(want); !untyped && !errors.Is(err, pcp.ErrConv) {
				t.Errorf("reading %v as %v: %v", have, want, err)
			}
		}
	}
	v := vectorOf(t, pcp.TypeEvent, nil)
	nested := pcp.EventsValue(pcp.Event{Params: []pcp.EventParam{{Value: pcp.EventsValue()}}})
	if err := v.AddValue(nested); !errors.Is(err, pcp.ErrType) {
		t.Errorf("nested events: %v", err)
	}
}

func TestEventSizeIsExactAtHighResolution(t *testing.T) {
	for seed := range uint64(100) {
		events := newRandom(seed).events(1)
		want := wordSize
		for _, event := range events {
			want += EventSize(event)
		}
		if got, err := appendEvents(nil, pcp.TypeHighResEvent, events); err != nil || len(got) != want {
			t.Fatalf("seed %d: %d bytes, %v; want %d", seed, len(got), err, want)
		}
	}
}

func FuzzEvents(f *testing.F) {
	for seed := range uint64(8) {
		payload, _ := appendEvents(nil, pcp.TypeEvent+pcp.Type(seed%2), newRandom(seed).events(1000))
		f.Add(seed%2 == 1, payload)
	}
	f.Fuzz(func(t *testing.T, highRes bool, payload []byte) {
		typ := pcp.TypeEvent
		if highRes {
			typ = pcp.TypeHighResEvent
		}
		value, err := parseEvents(typ, payload)
		if err != nil {
			return
		}
		encoded, err := appendEvents(nil, typ, value.Events())
		if err != nil {
			t.Fatal(err)
		}
		if again, err := parseEvents(typ, encoded); err != nil || len(again.Events()) != len(value.Events()) {
			t.Errorf("%v came back as %v, %v", value, again, err)
		}
	})
}
