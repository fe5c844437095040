package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// If each client waited for a scrape of its own, one round of pmcd would outlast the
// timeout of pmlogger and of pminfo.
func TestThirtyClientsOfSlowSources(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	const clients = 30
	var scrapes atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(450 * time.Millisecond)
		fmt.Fprintln(w, "a 7")
		scrapes.Add(1)
	})
	sources := files{}
	for i := range clients {
		sources[fmt.Sprintf("s%d.url", i)] = url
	}
	daemon := startGo(t, newTree(t, sources), "-t", "60")
	awaitScraped(t, daemon)
	logger := daemon.Record(t, "pmcd.pid")
	var samplers []*pcplab.Process
	for i := range clients {
		samplers = append(samplers, daemon.Background(t, "pmval", "-h", daemon.Host(), "-t", "1", fmt.Sprintf("openmetrics.s%d.a", i)))
		samplers[i].Await(t, "samples:") // pmcd's queue of connections is short.
	}
	scrapes.Store(0)

	var longest time.Duration
	logger.Eventually(t, func() error {
		began := time.Now()
		daemon.Output(t, "pminfo", "-f", "pmcd.pid")
		if longest = max(longest, time.Since(began)); scrapes.Load() < 4*clients {
			return fmt.Errorf("%d scrapes", scrapes.Load())
		}
		return nil
	})
	t.Logf("pminfo took %v at most", longest)
	for _, s := range samplers {
		s.Await(t, " 7.0")
		pcplab.Check(t, s.Stop())
		if out := s.Output(); strings.Contains(out, "Timeout") {
			t.Errorf("pmval printed:\n%s", out)
		}
	}
	logger.Finish(t)
}

// Most of the sources hang together, as when a rack loses power. Package openmetrics has
// the same test with hundreds of sources, on a clock that no load affects.
func TestHungSourcesCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	const all, hung = 50, 40
	var outage sync.RWMutex
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/rack0" {
			outage.RLock()
			defer outage.RUnlock()
		}
		fmt.Fprintln(w, "a 1")
	})
	sources := files{}
	for i := range all {
		sources[fmt.Sprintf("s%d.url", i)] = fmt.Sprint(url, "/rack", i/hung)
	}
	daemon := startGo(t, newTree(t, sources), "-t", "8")
	await(t, daemon, "-f openmetrics.control.series", fmt.Sprintf(`"control"] value %d`, all))
	logger, c := daemon.Record(t, "pmcd.pid"), dial(t, daemon)
	ids := make([]pcp.PMID, all)
	for i := range ids {
		var err error
		ids[i], err = c.Lookup(t.Context(), fmt.Sprintf("openmetrics.s%d.a", i))
		pcplab.Check(t, err)
	}
	sample := func() (ofHung, ofHealthy int) {
		time.Sleep(time.Second)
		result, err := c.Fetch(t.Context(), ids...)
		pcplab.Check(t, err)
		var values [2]int
		for i, v := range result.Vectors {
			values[min(i/hung, 1)] += len(v.Instances)
		}
		return values[0], values[1]
	}
	allAreUp := func() error {
		if ofHung, ofHealthy := sample(); ofHung+ofHealthy != all {
			return fmt.Errorf("without an outage, %d sources have values", ofHung+ofHealthy)
		}
		return nil
	}
	logger.Eventually(t, allAreUp)
	outage.Lock()
	for i, ofHung := 0, hung; (i < 3 || ofHung > 0) && !t.Failed(); i++ {
		var ofHealthy int
		if ofHung, ofHealthy = sample(); ofHealthy < all-hung || i > 10 {
			t.Errorf("sample %d of the outage has values of %d hung sources and %d healthy ones", i, ofHung, ofHealthy)
		}
	}
	outage.Unlock()
	logger.Eventually(t, allAreUp)
	logger.Finish(t)
}

func TestSourceThatOutlastsRequestsIsRecorded(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	slow := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(1800 * time.Millisecond)
		fmt.Fprintln(w, "a 1")
	})
	daemon := startGo(t, newTree(t, files{"slow.url": slow}), "-t", "60")
	awaitScraped(t, daemon)
	// Each sample comes too long after the scrape that the last one could start.
	logger := daemon.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"openmetrics.slow"}, Interval: "5 sec"})
	logger.AwaitCount(t, 2, "value 1", "openmetrics.slow.a")
	logger.Finish(t)
}

func TestReplyThatIsCutInsideANumber(t *testing.T) {
	t.Parallel()
	var body atomic.Value
	body.Store("a 1\nb 123\n")
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", body.Load())
		conn.Close()
	})
	daemon := startGo(t, newTree(t, files{"app.url": url}), "--max-age", "0", "-t", "60")
	await(t, daemon, "-f openmetrics.app", "value 123")
	logger := daemon.Record(t, "openmetrics.app", "openmetrics.control.up")
	logger.Await(t, "value 123", "openmetrics.app.b")
	body.Store("a 2\nb 12")
	logger.Await(t, "value 2", "openmetrics.app.a")
	await(t, daemon, "-f openmetrics.control.status", "line 2: it has no line end, and the reply no length")
	body.Store("b 12")
	logger.Await(t, `"app"] value 0`, "openmetrics.control.up")
	body.Store("a 3\nb 456\n")
	logger.Await(t, "value 456", "openmetrics.app.b")
	if got := replayed(t, daemon, logger.Finish(t), "openmetrics.app.b"); got != "123, 456" {
		t.Errorf("b replays as %q", got)
	}
}

func TestUpAloneIsNotASampleLate(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a 1\n")
	daemon := startGo(t, newTree(t, files{"app.url": app.URL}), "-t", "60", "-R", "1")
	// On a busy machine a scrape may outlast the short wait, so one success will do.
	pcplab.Eventually(t, func() error {
		app.doc.Store("a 1\n")
		await(t, daemon, "-f openmetrics.control.up", "value 1")
		app.doc.Store("down")
		time.Sleep(1100 * time.Millisecond)
		if up := valuesByID(t, daemon, "openmetrics.control.up"); len(up) != 1 || up[1] != 0 {
			return fmt.Errorf("the first sample after the failure is %v", up)
		}
		return nil
	})
}
