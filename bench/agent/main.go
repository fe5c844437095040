// Agent serves the benchmark's workloads through the library's ordinary API,
// with default settings. BENCH_METRICS and BENCH_INSTANCES give the size, and
// BENCH_WORKLOAD picks a kind other than the plain table: see package workload.
// With BENCH_PUBLISH it is a service of that name, which publishes through the hub.
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	if name := os.Getenv("BENCH_PUBLISH"); name != "" {
		log.Fatal(publish(name))
	}
	agent := pmda.Agent{Name: "bench", Domain: workload.Domain}
	agent.Main(setUp)
}

func publish(name string) error {
	prefix = name
	var reg pmda.Registry
	if err := setUp(context.Background(), &reg); err != nil {
		return err
	}
	agent := pmda.Agent{Name: name}
	return agent.Publish(context.Background(), &reg)
}

func setUp(_ context.Context, reg *pmda.Registry) error {
	spec, err := workload.FromEnv()
	if err != nil {
		return err
	}
	switch spec.Kind {
	case workload.Churn:
		return reg.Register(churn(spec))
	case workload.Keyed:
		return reg.Register(keyed(spec))
	case workload.Funcs:
		return reg.Register(funcs(spec)...)
	case workload.Group:
		return reg.Register(group(spec))
	default:
		return reg.Register(table(spec))
	}
}

// prefix is the first component of the metrics' names.
var prefix = "bench"

var inDom = &pmda.InDom{Name: "bench", Help: "the benchmark's instances", Serial: pmda.FixedSerial(0)}

// table reads its values from an array, as the peers do. Where no struct has the
// width, a row is an instance's number.
func table(spec workload.Spec) pmda.Source {
	names := instanceNames(spec)
	width := spec.Metrics
	values := make([]uint64, width*spec.Instances)
	for i := range values {
		values[i] = uint64(i)
	}
	switch {
	case width == tagWidth && spec.Kind == workload.Table:
		return numberTable(names, values)
	case width == tagWidth && spec.Kind == workload.Strings:
		return stringTable(names, values)
	}

	var fetches uint64
	t := &pmda.Table[int]{
		InDom: inDom,
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			if rows.Fetching() {
				fetches++
			}
			for i, name := range names {
				rows.Add(name, i)
			}
			return nil
		},
	}
	var words *workload.Words
	if spec.Kind == workload.Strings {
		words = workload.NewWords()
	}
	for m := range width {
		if words != nil {
			text := metric(m)
			text.Sem = pcp.Instant
			t.Columns = append(t.Columns, pmda.Col(text, func(i int) string { return words.For(values[i*width+m] + fetches) }))
		} else {
			t.Columns = append(t.Columns, pmda.Col(metric(m), func(i int) uint64 { return values[i*width+m] + fetches }))
		}
	}
	if spec.Kind == workload.Labels {
		t.Labels = func(i int) pcp.Labels { return pcp.Labels{pcp.NewLabel("number", i)} }
	}
	return t
}

func metric(m int) pmda.Metric {
	return pmda.Metric{
		Name: prefix + ".m" + strconv.Itoa(m),
		Help: "a value that differs in every fetch",
		Sem:  pcp.Counter,
		ID:   pmda.FixedID(workload.MetricID(m)),
	}
}

func instanceNames(spec workload.Spec) []string {
	names := make([]string, spec.Instances)
	for i := range names {
		names[i] = workload.Name(i)
	}
	return names
}
