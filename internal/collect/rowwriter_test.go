package collect

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/protocol/native"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

type benchRow struct {
	Word     uint64
	Half     uint32
	Flag     bool
	Optional *uint64
	Text     string
}

// BenchmarkColumns writes ten columns of each type from a field and from a closure. It
// reports the best time of each, which a busy machine does not disturb.
func BenchmarkColumns(b *testing.B) {
	layout, err := fields.Parse(reflect.TypeFor[benchRow](), "b", nil)
	if err != nil {
		b.Fatal(err)
	}
	rows := make([]benchRow, 1000)
	for i := range rows {
		rows[i] = benchRow{uint64(i), uint32(i), i%2 == 0, new(uint64(i)), strings.Repeat("x", 7+i%32)}
	}
	for i, closure := range []Column[*benchRow]{
		{Number: func(r *benchRow) uint64 { return r.Word }},
		{Number: func(r *benchRow) uint64 { return uint64(r.Half) }},
		{Number: func(r *benchRow) uint64 { return native.Bits(r.Flag) }},
		{Number: func(r *benchRow) uint64 { return *r.Optional }, When: func(r *benchRow) bool { return r.Optional != nil }},
		{Bytes: func(r *benchRow) string { return r.Text }},
	} {
		field := layout.Metrics[i]
		b.Run(field.Name[2:], func(b *testing.B) {
			timeField, timeClosure := timer(Column[*benchRow]{Field: field.Value}, field.Value.Type, rows), timer(closure, field.Value.Type, rows)
			bestField, bestClosure := time.Hour, time.Hour
			for b.Loop() {
				bestField, bestClosure = min(bestField, timeField()), min(bestClosure, timeClosure())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(bestField)/float64(10*len(rows)), "field-ns")
			b.ReportMetric(float64(bestClosure)/float64(10*len(rows)), "closure-ns")
		})
	}
}

func timer(column Column[*benchRow], t pcp.Type, rows []benchRow) func() time.Duration {
	var w RowWriter[*benchRow]
	j := new(Job)
	for range 10 {
		j.Outputs = append(j.Outputs, Output{Vector: new(pdu.Vector)})
	}
	return func() time.Duration {
		for _, out := range j.Outputs {
			out.Vector.Reset(0, t)
		}
		began := time.Now()
		w.Begin([]Column[*benchRow]{column}, j)
		for i := range rows {
			w.Write(int32(i), &rows[i])
		}
		w.End()
		return time.Since(began)
	}
}
