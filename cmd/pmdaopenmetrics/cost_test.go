package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/omlab"
)

// A gate is a server for many sources. It counts rounds of scrapes, by holding each
// request until some time has passed since the first of its round.
type gate struct {
	mu      sync.Mutex // guards the fields below
	rounds  int
	release chan struct{} // nil between rounds
}

func (g *gate) wait(delay time.Duration) {
	g.mu.Lock()
	if g.release == nil {
		g.release = make(chan struct{})
		g.rounds++
		time.AfterFunc(delay, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			close(g.release)
			g.release = nil
		})
	}
	release := g.release
	g.mu.Unlock()
	<-release
}

func (g *gate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rounds
}

func TestNoClientWaitsForEachSourceInTurn(t *testing.T) {
	t.Parallel()
	const n = 40
	var g gate
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		g.wait(500 * time.Millisecond)
		fmt.Fprintln(w, `m{i="x"} 1`)
	})
	sources := files{}
	var names, absent []string
	for i := range n {
		sources[fmt.Sprintf("s%d.url", i)] = url
		names, absent = append(names, fmt.Sprintf("openmetrics.s%d.m", i)), append(absent, fmt.Sprintf("openmetrics.s%d.absent", i))
	}
	tree := newTree(t, sources)
	pmcd := startGo(t, tree, "-t", "60", "-R", "1h", "--max-age", "1.5")
	awaitScraped(t, pmcd)
	config := tree.WriteFile(t, "pmlogger.conf", "log mandatory on once { openmetrics }\n")

	for _, c := range []struct {
		want    string
		command []string
	}{
		{"", []string{"pmlogger", "-c", config, "-s", "1", "-l", tree.Path("log", "once.log"), tree.Path("once")}},
		{`"0 i:x"`, append([]string{"pmprobe", "-b", "1", "-I"}, names...)},
		{`"i":"x"`, append([]string{"pminfo", "-b", "1", "-l"}, names...)},
		{"Unknown metric name", append([]string{"pminfo"}, absent...)},
	} {
		before := g.count()
		time.Sleep(1500 * time.Millisecond) // Every source is then stale.
		out, err := pmcd.Run(c.command[0], c.command[1:]...)
		if c.want == "" && err != nil || strings.Count(out, c.want) < n && c.want != "" {
			t.Errorf("%s: %v\n%s", c.command[0], err, out)
		}
		if rounds := g.count() - before; rounds > n/2 {
			t.Errorf("%s waited for %d rounds of scrapes", c.command[:4], rounds)
		}
	}
}

func TestSourcesShareFewDescriptors(t *testing.T) {
	t.Parallel()
	const n = 400
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond) // This makes scrapes overlap.
		fmt.Fprintln(w, "m 1")
	})
	sources := files{}
	for i := range n {
		sources[fmt.Sprintf("s%d.url", i)] = url
	}
	tree := newTree(t, sources)
	config := omlab.Go(t, "-t", "60")
	limited := tree.WriteFile(t, "limited.sh", "ulimit -n 128\nexec \"$@\"\n")
	config.Agents[0] = strings.Replace(config.Agents[0], " binary ", " binary /bin/sh "+limited+" ", 1)
	pmcd := start(t, tree, config)

	// A walk may ask the client to try again, but must not be short.
	if out := await(t, pmcd, "openmetrics", "openmetrics.control.debug"); strings.Count(out, ".m\n") != n {
		t.Errorf("the first walk has %d of the %d names", strings.Count(out, ".m\n"), n)
	}
	await(t, pmcd, "-f openmetrics.control.failures", `"control"] value 0`)
	if log := read(t, pmcd.LogDir(), "openmetrics.log"); strings.Contains(log, "too many open files") || strings.Contains(log, "source removed") {
		t.Errorf("the log is\n%s", log)
	}
}
