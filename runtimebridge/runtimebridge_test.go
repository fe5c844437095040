package runtimebridge_test

import (
	"context"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/runtimebridge"
)

func serve(t *testing.T) (*pmdatest.Server, *pmdatest.Client) {
	t.Helper()
	srv := pmdatest.Start(t, pmda.Agent{Name: "app", Domain: 482, Timeout: 30 * time.Second}, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(runtimebridge.New("app.go"))
	})
	return srv, srv.Client()
}

func TestEveryMetricIsServed(t *testing.T) {
	srv, c := serve(t)
	want := 0
	for _, d := range metrics.All() {
		if want++; d.Kind == metrics.KindFloat64Histogram {
			want += 1 + 8 // its count, and all that is derived but a sum
		}
	}
	if got := len(c.Names("app.go")); got != want {
		t.Errorf("%d metrics, want %d", got, want)
	}
	if log := srv.Log(); strings.Contains(log, "WARN") {
		t.Errorf("the agent warns:\n%s", log)
	}
	srv.Check()
}

func TestDescriptors(t *testing.T) {
	_, c := serve(t)
	for name, want := range map[string]pcp.Desc{
		"gc.heap.allocs_bytes":           {Type: pcp.TypeUint64, Sem: pcp.Counter, Units: pcp.Bytes},
		"gc.heap.allocs_objects":         {Type: pcp.TypeUint64, Sem: pcp.Counter, Units: pcp.Count},
		"gc.heap.live_bytes":             {Type: pcp.TypeUint64, Sem: pcp.Instant, Units: pcp.Bytes},
		"gc.gogc_percent":                {Type: pcp.TypeUint64, Sem: pcp.Instant},
		"cpu.classes.user_cpu_seconds":   {Type: pcp.TypeFloat64, Sem: pcp.Counter, Units: pcp.Seconds},
		"sched.goroutines_goroutines":    {Type: pcp.TypeUint64, Sem: pcp.Instant, Units: pcp.Count},
		"sched.latencies_seconds_bucket": {Type: pcp.TypeUint64, Sem: pcp.Counter, Units: pcp.Count},
	} {
		if d := c.Desc("app.go." + name); d.Type != want.Type || d.Sem != want.Sem || d.Units != want.Units {
			t.Errorf("%s is %v, want %v", name, d, want)
		}
	}
	if oneLine, long := c.Help("app.go.gc.gogc_percent"); oneLine == "" || strings.Contains(oneLine, ". ") || !strings.Contains(long, "/gc/gogc:percent") {
		t.Errorf("help is %q and %q", oneLine, long)
	}
}

func TestValuesAreLive(t *testing.T) {
	_, c := serve(t)
	const forced, pauses = "app.go.gc.cycles.forced_gc_cycles", "app.go.sched.pauses.total.gc_seconds"
	before := pmdatest.Fetch[uint64](c, forced)
	runtime.GC()
	if after := pmdatest.Fetch[uint64](c, forced); after != before+1 {
		t.Errorf("forced cycles went from %d to %d", before, after)
	}
	low := pmdatest.Fetch[uint64](c, pauses+"_count")
	all := pmdatest.FetchInstances[uint64](c, pauses+"_bucket")["le:+Inf"]
	if high := pmdatest.Fetch[uint64](c, pauses+"_count"); low == 0 || all < low || all > high {
		t.Errorf("the last bucket has %d pauses, want %d to %d", all, low, high)
	}
	// The runtime counts a pause of exactly 1,024 ns in the bucket that begins there.
	if _, ok := pmdatest.FetchInstances[uint64](c, pauses+"_bucket")["le:1.023e-06"]; !ok {
		t.Error("the bounds of times are not inclusive")
	}
	if sizes := pmdatest.FetchInstances[uint64](c, "app.go.gc.heap.allocs_by_size_bytes_bucket"); sizes["le:8"] == 0 || sizes["le:16"] <= sizes["le:8"] {
		t.Errorf("buckets of sizes are not cumulative, or not inclusive: %v", sizes)
	}
}
