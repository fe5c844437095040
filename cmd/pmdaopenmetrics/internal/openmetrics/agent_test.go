package openmetrics

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// startAgent runs the agent in the test's process, where the race detector sees it.
func startAgent(t *testing.T, configDir string, timeout time.Duration, args ...string) *pmdatest.Server {
	t.Helper()
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	command := NewCommand(fs)
	if err := fs.Parse(append([]string{"-c", configDir, "-t", "3600", "-max-age", "0"}, args...)); err != nil {
		t.Fatal(err)
	}
	command.Agent.StateDir, command.Agent.Timeout = t.TempDir(), timeout
	return pmdatest.Start(t, command.Agent, command.Setup)
}

func writeSource(t *testing.T, path, content string) {
	t.Helper()
	pcplab.Check(t, os.WriteFile(path, []byte(content), 0o644))
}

func TestFailingSourceHoldsUpNoRequest(t *testing.T) {
	t.Parallel()
	const good, tooMany, hangs = 0, 1, 2
	var mode atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fmt.Fprintln(w, `a{i="1"} 1`); mode.Load() {
		case tooMany:
			time.Sleep(50 * time.Millisecond)
			fmt.Fprintln(w, `a{i="2"} 1`+"\n"+`a{i="3"} 1`)
		case hangs:
			for mode.Load() == hangs && r.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}
	}))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	writeSource(t, dir+"/big.url", server.URL+"\nMAXSERIES: 2")
	c := startAgent(t, dir, time.Hour).Client()
	pcplab.Check(t, c.FetchError("openmetrics.big.a"))

	mode.Store(tooMany)
	pcplab.Eventually(t, func() error {
		if c.FetchError("openmetrics.big.a") == nil {
			return errors.New("the source is still served")
		}
		return nil
	})
	// A request that waited for a scrape would now take an hour.
	mode.Store(hangs)
	for range 20 {
		if err := c.FetchError("openmetrics.big.a"); !errors.Is(err, pcp.ErrAgain) {
			t.Fatalf("the fetch gives %v", err)
		}
		if got := c.Instances("openmetrics.big.a"); len(got) != 1 {
			t.Fatalf("the instances are %v", got)
		}
		time.Sleep(5 * time.Millisecond)
	}
	mode.Store(good)
	pcplab.Eventually(t, func() error { return c.FetchError("openmetrics.big.a") })
}

// This takes all of the process's descriptors, and so cannot run in parallel.
func TestFailureToLookRemovesNoSource(t *testing.T) {
	dir := t.TempDir()
	doc := filepath.Join(t.TempDir(), "doc")
	writeSource(t, doc, "a 1\n")
	writeSource(t, dir+"/app.url", "file://"+doc)
	c := startAgent(t, dir, time.Minute).Client()
	pcplab.Check(t, c.FetchError("openmetrics.app.a"))

	var limit syscall.Rlimit
	pcplab.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	restore := func() { pcplab.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	defer restore()
	pcplab.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: limit.Max}))
	pcplab.Eventually(t, func() error {
		if err := c.FetchError("openmetrics.app.a"); !errors.Is(err, pcp.ErrAgain) {
			return fmt.Errorf("without descriptors, the fetch gives %w", err)
		}
		return nil
	})
	if err := c.FetchError("openmetrics.unseen.a"); !errors.Is(err, pcp.ErrAgain) {
		t.Errorf("a name that could not be looked for gives %v", err)
	}
	if got := c.Instances("openmetrics.control.status"); len(got) != 2 {
		t.Errorf("the sources are %v", got)
	}
	entry := config.Entry{Name: "app", Path: dir + "/app.url"}
	if _, err := config.Load(entry, config.DefaultLimits()); !config.IsUnreadable(err) {
		t.Errorf("settings that could not be read would not be loaded again: %v", err)
	}
	restore()
	pcplab.Eventually(t, func() error { return c.FetchError("openmetrics.app.a") })
}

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

	agent := startAgent(t, dir, time.Minute, "-R", "0")

	var others sync.WaitGroup
	defer others.Wait()
	other := agent.Client()
	others.Go(func() {
		for i := range 60 {
			if write("edited.url", i); i%5 == 0 {
				os.Remove(filepath.Join(dir, "edited.url"))
			}
			if err := other.FetchError("openmetrics.control.status"); err != nil {
				t.Error(err)
			}
			err := other.FetchError("openmetrics.edited.q")
			if err != nil && !errors.Is(err, pcp.ErrName) && !errors.Is(err, pcp.ErrAgain) && !errors.Is(err, pcp.ErrPMID) {
				t.Errorf("a source that comes and goes gives %v", err)
			}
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
