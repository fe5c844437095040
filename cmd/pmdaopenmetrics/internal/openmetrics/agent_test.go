package openmetrics

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda/pmdatest"
)

func TestFreshUntil(t *testing.T) {
	began := time.Now()
	for _, c := range []struct{ took, maxAge, want time.Duration }{
		{20 * time.Millisecond, time.Second, 900 * time.Millisecond},
		{2 * time.Second, time.Second, 2500 * time.Millisecond},
		{20 * time.Millisecond, 0, 20 * time.Millisecond},
	} {
		if got := freshUntil(began, began.Add(c.took), c.maxAge).Sub(began); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// This runs the agent in the test's process, where the race detector sees it.
func TestRequestsDuringScrapesAndEdits(t *testing.T) {
	var scrapes atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := scrapes.Add(1)
		fmt.Fprintf(w, "up %d\nq{kept=\"1\"} %[1]d\nq{passing=\"%[1]d\"} 0\nm%d 1\n", n, n%3)
	}))
	defer server.Close()
	dir := t.TempDir()
	write := func(name string, version int) {
		hidden := filepath.Join(dir, "."+name)
		if os.WriteFile(hidden, fmt.Appendf(nil, "%s\n# %d", server.URL, version), 0o644) != nil || os.Rename(hidden, filepath.Join(dir, name)) != nil {
			t.Errorf("cannot write %s", name)
		}
	}
	write("steady.url", 0)

	fs := flag.NewFlagSet("", flag.ContinueOnError)
	command := NewCommand(fs)
	if err := fs.Parse([]string{"-c", dir, "-t", "60", "-R", "0", "-max-age", "0"}); err != nil {
		t.Fatal(err)
	}
	command.Agent.StateDir, command.Agent.Timeout = t.TempDir(), time.Minute
	agent := pmdatest.Start(t, command.Agent, command.Setup)

	var others sync.WaitGroup
	defer others.Wait()
	other := agent.Client()
	others.Go(func() {
		for i := range 60 {
			if write("edited.url", i); i%5 == 0 {
				os.Remove(filepath.Join(dir, "edited.url"))
			}
			_ = other.FetchError("openmetrics.control.status")
			_ = other.FetchError("openmetrics.edited.q")
		}
	})
	c, last := agent.Client(), 0.0
	for range 60 {
		up := pmdatest.Fetch[float64](c, "openmetrics.steady.up")
		if up <= last {
			t.Fatalf("the value %v came after %v", up, last)
		}
		last = up
		if instances := c.Instances("openmetrics.steady.q"); len(instances) != 2 || instances[0].Name != "0 kept:1" {
			t.Fatalf("the instances are %v", instances)
		}
		if labels := c.Labels("openmetrics.steady.q", "0").String(); !strings.Contains(labels, `"kept":"1"`) {
			t.Fatalf("the labels are %s", labels)
		}
	}
}
