package promname

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

func TestMetric(t *testing.T) {
	for sample, want := range map[string]string{
		"go_goroutines": "go_goroutines", "job:rate:5m": "job.rate.5m", "http.server.duration": "http.server.duration",
		"größe in m": "gr__e_in_m", "_hidden": "x_hidden", ":node:": "x_.node._", "5xx": "x5xx",
	} {
		if got := Metric(sample); got != want {
			t.Errorf("%q is named %s, want %s", sample, got, want)
		}
	}
	// Archives hold this name.
	if got, want := Fallback("a:b"), "a_b_08bd8540"; got != want {
		t.Errorf("the fallback is %s, want %s", got, want)
	}
}

func TestDescriptors(t *testing.T) {
	for _, c := range []struct{ sample, family, suffix, declared, python string }{
		{"thread_count", "gauge", "", "instant none", "counter none"},
		{"mem_total_bytes", "gauge", "", "instant byte", "counter byte"},
		{"mem_total_bytes", "untyped", "", "counter byte", "counter byte"},
		{"wait_microseconds", "", "", "instant microsec", "instant microsec"},
		{"wait_milliseconds", "gauge", "", "instant none", "instant none"},
		{"cpu_seconds", "counter", "", "counter sec", "counter sec"},
		{"jobs_created", "counter", "_created", "instant sec", "counter none"},
		{"lat_seconds_bucket", "histogram", "_bucket", "counter count", "counter count"},
		{"lat_seconds_count", "histogram", "_count", "counter count", "counter count"},
		{"lat_seconds_sum", "histogram", "_sum", "counter sec", "counter sec"},
		{"queue_bytes_bucket", "gaugehistogram", "_bucket", "instant count", "instant byte"},
		{"rpc_seconds", "summary", "", "instant sec", "instant sec"},
		{"rpc_total_seconds", "summary", "", "instant sec", "counter sec"},
	} {
		show := func(sem pcp.Sem, units pcp.Units) string { return fmt.Sprint(sem, " ", units) }
		if got := show(Declared(c.sample, c.family, c.suffix)); got != c.declared {
			t.Errorf("%s %s is declared as %s, want %s", c.family, c.sample, got, c.declared)
		}
		if got := show(Guess(c.sample, c.family)); got != c.python {
			t.Errorf("%s %s is guessed as %s, want %s", c.family, c.sample, got, c.python)
		}
	}
}

func FuzzNames(f *testing.F) {
	f.Add("a.b", "a_b")
	f.Add("_x", strings.Repeat("é", 300))
	f.Fuzz(func(t *testing.T, a, b string) {
		if first, _, _ := strings.Cut(Metric(a), "."); !ident.Valid(first) || !ident.Valid(Fallback(a)) {
			t.Errorf("%q is named %s and %s", a, Metric(a), Fallback(a))
		}
		labels := AppendLabels(nil, []Label{{Name: a}}, []Label{{Name: b}})
		if err := labels.Validate(); a != b && err != nil || labels[0].IsOptional() || !labels[1].IsOptional() {
			t.Errorf("%q and %q become %v: %v", a, b, labels, err)
		}
	})
}
