package pdu

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func TestLabelBuilderEqualsLabels(t *testing.T) {
	for seed := range uint64(40) {
		r := newRandom(seed)
		request := &LabelRequest{Ident: r.Uint32(), Level: pcp.LevelInstances}
		b := NewLabelBuilder(request, func(int32, error) pcp.Error { return pcp.ErrTooBig })
		plain := &Labels{Ident: request.Ident, Level: request.Level}
		var instances []int32
		for range []int{0, 1, 10, 5000}[seed%4] {
			id, labels := r.int32(), r.labels()
			if r.IntN(200) == 0 { // longer than a chunk has room for, or than PCP allows
				labels = append(labels, pcp.NewLabel("long", strings.Repeat("x", r.IntN(100_000))))
			}
			set, err := NewLabelSet(request.Level, pcp.LabelSet{Instance: id, Labels: labels})
			if err != nil {
				set.Code = pcp.ErrTooBig
			}
			plain.Sets, instances = append(plain.Sets, set), append(instances, id)
			b.Add(id, labels)
			clear(labels) // The caller may reuse its slice.
		}
		if !slices.Equal(slices.Collect(b.Instances), instances) || b.Len() != len(instances) {
			t.Fatalf("seed %d: the builder has other instances than it was given", seed)
		}
		got, want := b.Finish(), Append(nil, 0, plain)
		if !bytes.Equal(bytes.Join(got.Parts(), nil), want) || !bytes.Equal(Append(nil, 0, got), want) || got.Len() != len(want) {
			t.Fatalf("seed %d: got %s, want %s", seed, Describe(Append(nil, 0, got)), Describe(want))
		}
	}
}
