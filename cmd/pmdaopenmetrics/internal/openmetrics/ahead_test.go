package openmetrics

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/scrape"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// These tests run on synctest's clock, so the waits that they count are exact.

const slowSources, slowMetrics = 12, 8

// slowExporters stands in for the scraper of every source. Each value is the time at which its scrape ended.
type slowExporters struct {
	takes   time.Duration
	extra   atomic.Int64 // nanoseconds, as on a busy host
	scrapes atomic.Int64
	hang    atomic.Int64 // so many sources, from s0 on
}

// A slowExporter is that of one source.
type slowExporter struct {
	*slowExporters
	number int64
}

func (e slowExporter) Scrape(ctx context.Context, doc io.Writer) (scrape.Reply, error) {
	e.scrapes.Add(1)
	if refresh.Await(ctx, nil, time.Now().Add(e.takes+time.Duration(e.extra.Load()))); e.number < e.hang.Load() {
		refresh.Await(ctx, nil, time.Now().Add(8*time.Second))
		return scrape.Reply{}, context.DeadlineExceeded
	}
	for m := range slowMetrics {
		fmt.Fprintf(doc, "m%d{i=\"x\"} %d\n", m, time.Now().UnixMilli())
	}
	return scrape.Reply{}, ctx.Err()
}

func (*slowExporters) Close() {}

// A pipeListener accepts what is sent to it.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { l.close(); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

// A tool is a client that counts the requests for which it had to wait.
type tool struct {
	*testing.T
	*pmcd.Client
	configDir string
	waits     int
}

// startSlow returns a client of an agent whose sources are all stale.
func startSlow(t *testing.T, exporters *slowExporters, sources int) *tool {
	t.Helper()
	c, reg := NewCommand(flag.NewFlagSet("", flag.ContinueOnError)), new(pmda.Registry)
	c.configDir, c.Agent.StateDir, c.Agent.Logger = t.TempDir(), t.TempDir(), slog.New(slog.DiscardHandler)
	c.refresh, c.newScraper = config.Duration(time.Hour), func(s *config.Source) scraper {
		number, _ := strconv.ParseInt(s.File[1:], 10, 64)
		return slowExporter{exporters, number}
	}
	for i := range sources {
		writeSource(t, fmt.Sprintf("%s/s%d.url", c.configDir, i), fmt.Sprint("file:///", i))
	}
	pcplab.Check(t, c.Setup(t.Context(), reg))
	ours, theirs := net.Pipe()
	conns := make(chan net.Conn, 1)
	conns <- theirs
	served := make(chan error)
	go func() {
		served <- c.Agent.Serve(t.Context(), pipeListener{conns, sync.OnceFunc(func() { close(conns) })}, reg)
	}()
	agent, err := pmcd.Connect(t.Context(), ours, pmcd.Options{Handshake: time.Minute, Timeout: time.Minute})
	pcplab.Check(t, err)
	t.Cleanup(func() {
		<-served
		agent.Close()
		time.Sleep(time.Minute) // The last scrapes end.
	})
	time.Sleep(time.Minute)
	exporters.scrapes.Store(0)
	return &tool{T: t, Client: agent.NewClient(nil), configDir: c.configDir}
}

func (c *tool) ask(request func(context.Context) error) {
	c.Helper()
	began := time.Now()
	pcplab.Check(c, request(c.Context()))
	if time.Since(began) > 0 {
		c.waits++
	}
}

func (c *tool) walk(prefix string) {
	c.ask(func(ctx context.Context) error { _, err := c.Traverse(ctx, prefix); return err })
}

// read does as pminfo -fl does for one metric, and returns when its scrape ended.
func (c *tool) read(source, metric int) (scraped time.Time) {
	c.Helper()
	name := fmt.Sprintf("openmetrics.s%d.m%d", source, metric)
	desc, err := c.Metric(c.Context(), name)
	pcplab.Check(c, err)
	var samples []pcp.Sample
	c.ask(func(ctx context.Context) (err error) { samples, err = c.Samples(ctx, desc); return err })
	millis, _ := pcp.As[float64](samples[0].Value)
	scraped = time.UnixMilli(int64(millis))
	if age := time.Since(scraped); age >= time.Duration(config.DefaultLimits().MaxAge) {
		c.Errorf("%s is %v old", name, age)
	}
	c.ask(func(ctx context.Context) error { _, err := c.Instances(ctx, desc.InDom); return err })
	c.ask(func(ctx context.Context) error { _, err := c.InstanceLabels(ctx, desc.InDom); return err })
	return scraped
}

func TestLongPassWaitsOnlyAtItsStart(t *testing.T) {
	inTurn := func(i int) (source, metric int) { return i / slowMetrics, i % slowMetrics }
	// Sources whose first scrapes end together are listed like this.
	interleaved := func(i int) (source, metric int) { return i % slowSources, i / slowSources }
	for name, c := range map[string]struct {
		walks bool
		order func(int) (source, metric int)
		waits int
	}{
		"a walk":              {true, inTurn, 1},
		"an interleaved walk": {true, interleaved, 1},
		"a list of names":     {false, inTurn, 2}, // The first source is scraped alone.
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pminfo := startSlow(t, &slowExporters{takes: 700 * time.Millisecond}, slowSources)
				if c.walks {
					pminfo.walk("openmetrics")
				}
				for i := range slowSources * slowMetrics {
					pminfo.read(c.order(i))
					time.Sleep(60 * time.Millisecond) // The pass lasts for several times the maximum age.
				}
				if pminfo.waits != c.waits {
					t.Errorf("the client waited %d times, want %d", pminfo.waits, c.waits)
				}
			})
		})
	}
}

func TestEverySampleIsFromANewScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exporters := &slowExporters{takes: 300 * time.Millisecond}
		pmlogger := startSlow(t, exporters, slowSources)
		pmlogger.walk("openmetrics") // This puts it over its budget.
		pmlogger.read(0, 0)
		time.Sleep(700 * time.Millisecond)
		const samples = 10
		for range samples {
			asked := time.Now()
			if scraped := pmlogger.read(0, 0); scraped.Before(asked) {
				t.Errorf("a sample is %v older than its request", asked.Sub(scraped))
			}
			time.Sleep(time.Second - time.Since(asked))
		}
		if got := exporters.scrapes.Load(); got != slowSources+samples {
			t.Errorf("there were %d scrapes", got)
		}
	})
}

func TestSourceThatOutlastsRequestsIsScrapedForEachSample(t *testing.T) {
	for _, interval := range []time.Duration{time.Second, 4 * time.Second, 5 * time.Second, 8 * time.Second, 10 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			exporters := &slowExporters{takes: 3400 * time.Millisecond}
			pmlogger := startSlow(t, exporters, 1)
			desc, err := pmlogger.Metric(t.Context(), "openmetrics.s0.m0")
			pcplab.Check(t, err)
			const samples, learning = 20, 4
			for i := range samples {
				asked := time.Now()
				if values, err := pmlogger.Samples(t.Context(), desc); i >= learning {
					pcplab.Check(t, err)
					millis, _ := pcp.As[float64](values[0].Value)
					if age := asked.Sub(time.UnixMilli(int64(millis))); age > exporters.takes+time.Second || time.Since(asked) > time.Second/4 {
						t.Errorf("every %v: sample %d is %v old, and took %v", interval, i, age, time.Since(asked))
					}
				}
				time.Sleep(interval - time.Since(asked))
			}
			if got := exporters.scrapes.Load(); got > samples+1 {
				t.Errorf("every %v: there were %d scrapes", interval, got)
			}
		})
	}
}

func TestWalkFailsRatherThanLackASourceThatHasNotHadItsChance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{Command: NewCommand(flag.NewFlagSet("", flag.ContinueOnError))}
		a.requests = refresh.NewPool(1, 1)
		// The first source hangs and fails alone, and the second never gets its turn.
		for _, incomplete := range []bool{false, true} {
			s := &source{agent: a, ids: new(ids.Source), describePythons: func() {}}
			s.job.Run = func(ctx context.Context) (struct{}, error) {
				s.began.Store(new(time.Now()))
				<-ctx.Done()
				return struct{}{}, ctx.Err()
			}
			s.job.Reset(refresh.Policy{OnDemand: true, Wait: a.wait(), Pool: a.requests})
			defer s.job.Reset(refresh.Policy{})
			if err := s.refresh(t.Context(), nil); !errors.Is(err, pcp.ErrAgain) || errors.Is(err, answer.ErrIncomplete) != incomplete {
				t.Errorf("got %v, want it incomplete: %v", err, incomplete)
			}
		}
	})
}

func TestScrapeLetsAFetchCollectFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const collecting = 10 * time.Millisecond
		a := &agent{Command: NewCommand(flag.NewFlagSet("", flag.ContinueOnError))}
		for takes, want := range map[time.Duration]time.Duration{collecting: collecting, time.Minute: a.wait() / 8} {
			fetch, cancel := context.WithTimeout(t.Context(), takes)
			s, began := &source{agent: a, fetchDone: fetch.Done()}, time.Now()
			s.betweenFetches(t.Context(), func() {
				if time.Since(began) != want {
					t.Errorf("a fetch of %v held the scrape up for %v, want %v", takes, time.Since(began), want)
				}
			})
			cancel()
		}
	})
}

func TestOnlySoManySourcesAreScrapedAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sources = maxAhead + 20
		exporters := &slowExporters{takes: 700 * time.Millisecond}
		pminfo := startSlow(t, exporters, sources)
		pminfo.walk("openmetrics")
		time.Sleep(200 * time.Millisecond)
		pminfo.read(0, 0)
		time.Sleep(time.Minute)
		if ahead := exporters.scrapes.Load() - sources; ahead != maxAhead {
			t.Errorf("%d sources were scraped ahead", ahead)
		}
	})
}

func TestClientOfOneSourceScrapesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exporters := &slowExporters{takes: 900 * time.Millisecond}
		pminfo := startSlow(t, exporters, slowSources)
		pminfo.walk("openmetrics.s0")
		for m := range slowMetrics {
			pminfo.read(0, m)
			time.Sleep(100 * time.Millisecond)
		}
		if got := exporters.scrapes.Load(); got != 1 {
			t.Errorf("there were %d scrapes", got)
		}
	})
}

// While some sources hang, each fetch waits as long as it may. That must not use up the time
// for which the last scrape of another stands in for one that a busy host has delayed.
func TestHealthySourcesKeepTheirValuesWhileOthersHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const all, hung = 600, 550 // More hang than may start at once.
		exporters := &slowExporters{takes: 10 * time.Millisecond}
		sampler, metrics := startSlow(t, exporters, all), make([]pcp.PMID, all)
		for i := range metrics {
			desc, err := sampler.Metric(t.Context(), fmt.Sprintf("openmetrics.s%d.m0", i))
			pcplab.Check(t, err)
			metrics[i] = desc.PMID
		}
		time.Sleep(time.Minute)
		exporters.hang.Store(hung)
		for sample, delay := range []time.Duration{0, 2 * time.Second, 0, 0, 0, 0, 0, 0, 0, 0} {
			exporters.extra.Store(int64(delay))
			result, err := sampler.Fetch(t.Context(), metrics...)
			pcplab.Check(t, err)
			if i := slices.IndexFunc(result.Vectors[hung:], func(v *pdu.Vector) bool { return len(v.Instances) == 0 }); i >= 0 {
				t.Errorf("sample %d lacks the source s%d", sample, hung+i)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestSamplesAreFreshAgainAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exporters := &slowExporters{takes: 10 * time.Millisecond}
		sampler := startSlow(t, exporters, 1)
		desc, err := sampler.Metric(t.Context(), "openmetrics.s0.m0")
		pcplab.Check(t, err)
		for _, hang := range []int64{0, 1, 1, 0, 0} {
			exporters.hang.Store(hang)
			_, _ = sampler.Samples(t.Context(), desc) // Those of the outage fail.
			time.Sleep(10 * time.Second)
		}
		if asked := time.Now(); sampler.read(0, 0).Before(asked) {
			t.Error("the source is still scraped ahead of its samples")
		}
	})
}

func TestHungSourceDoesNotCostThoseBelowItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		exporters := &slowExporters{takes: 200 * time.Millisecond}
		sampler := startSlow(t, exporters, 1)
		writeSource(t, sampler.configDir+"/s0.inner.url", "file:///1")
		desc, err := sampler.Metric(t.Context(), "openmetrics.s0.inner.m0")
		pcplab.Check(t, err)
		time.Sleep(time.Minute)
		exporters.hang.Store(1)
		if values, err := sampler.Samples(t.Context(), desc); len(values) != 1 {
			t.Errorf("got %v and %v", values, err)
		}
	})
}
