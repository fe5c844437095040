package pdu_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Results that differ a little from one to the next, as a polled table's do,
// must come out as they would from a Gather that remembers nothing.
func TestGatherForgetsWhatHasChanged(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	types := []pcp.Type{pcp.TypeUint64, pcp.TypeFloat32, pcp.TypeUint32}
	lists := [][]int32{make([]int32, 600), make([]int32, 600), make([]int32, 700), make([]int32, 3), nil}
	var columns [4]struct{ typ, list int }
	var reused pdu.Gather
	for round := range 2000 {
		switch column := &columns[random.IntN(len(columns))]; random.IntN(5) {
		case 0:
			column.typ = random.IntN(len(types))
		case 1:
			column.list = random.IntN(len(lists))
		case 2:
			lists[random.IntN(3)][random.IntN(600)] = random.Int32N(2)
		case 3:
			copy(lists[random.IntN(3)], lists[random.IntN(3)])
		}
		var result pdu.Result
		for i, column := range columns {
			v := new(pdu.Vector)
			v.Reset(pcp.PMID(round+i), types[column.typ])
			v.Instances = lists[column.list]
			for range v.Instances {
				v.AddNumber(random.Uint64())
			}
			result.Vectors = append(result.Vectors, v)
		}
		got, _ := reused.Encode(&result)
		want, _ := new(pdu.Gather).Encode(&result)
		if !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) {
			t.Fatalf("round %d: the result holds part of an earlier one", round)
		}
	}
}
