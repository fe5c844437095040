package hub

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/prombridge"
)

// A webServer counts requests, of which every tenth fails and is slow.
type webServer struct {
	*service
	requests, errors atomic.Uint64
	wait             pmda.Histogram
}

// A balancer sends requests to the web servers that are in its pool.
type balancer struct {
	mu   sync.Mutex // guards the fields below
	pool map[*webServer]bool
	made int
}

func (b *balancer) set(w *webServer, inPool bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pool[w] = inPool
}

func (b *balancer) sendTen(to ...*webServer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range to {
		if !b.pool[w] {
			continue
		}
		for range 9 {
			w.wait.Observe(0.05)
		}
		w.wait.Observe(1.5)
		w.requests.Add(10)
		w.errors.Add(1)
		b.made += 10
	}
}

// startWeb returns once the server's metrics are served. Each fetch of its
// version brings it requests, so that no sample is without any on a busy machine.
func (h host) startWeb(t *testing.T, b *balancer, replica, version int) *webServer {
	t.Helper()
	w := &webServer{wait: pmda.Histogram{Bounds: []float64{0.1, 1, 2}}}
	w.service = h.publish(t, pmda.Agent{Name: "web", Replica: strconv.Itoa(replica)}, registry(t,
		pmda.Func(pmda.Metric{Name: "version"}, func() int { b.sendTen(w); return version }),
		pmda.Func(pmda.Metric{Name: "requests", Sem: pcp.Counter, Units: pcp.Count}, w.requests.Load),
		pmda.Func(pmda.Metric{Name: "errors", Sem: pcp.Counter, Units: pcp.Count}, w.errors.Load),
		w.wait.Source(pmda.Metric{Name: "wait", Units: pcp.Seconds}),
	))
	h.Await(t, fmt.Sprintf(`"%d"] value %d`, replica, version), "pminfo", "-f", "hub.web.version")
	b.set(w, true)
	return w
}

func TestTotalsAndAlertsThroughARollingDeployment(t *testing.T) {
	t.Parallel()
	h, b := startHost(t, "--record", "web"), &balancer{pool: map[*webServer]bool{}}
	var servers []*webServer
	for replica := range 3 {
		servers = append(servers, h.startWeb(t, b, replica, 0))
	}
	logger := h.Record(t, "hub.web")
	pmie := h.Background(t, "pmie", "-v", "-b", "-t", "100msec", "-c", h.WriteFile(t, "rules", `
		version = hub.web.version;
		failing = sum_inst hub.web.errors / (sum_inst hub.web.requests + 0.001) > 0.5;
		slow = hub.web.wait.all.p99 > 1;
	`))
	samples := func() int { return strings.Count(pmie.Output(), "slow:") }
	goOn := func() {
		t.Helper()
		want := samples() + 3
		pcplab.Eventually(t, func() error {
			if samples() < want {
				return fmt.Errorf("pmie has printed:\n%s", pmie.Output())
			}
			return nil
		})
	}
	goOn()
	skipped := len(pmie.Output()) // A rate needs two samples.
	for i := range 6 {
		old := servers[i%3]
		if i%2 == 1 { // The two processes overlap.
			servers[i%3] = h.startWeb(t, b, i%3, 1+i/3)
			goOn()
		}
		b.sendTen(old) // No client fetches these from it.
		b.set(old, false)
		if old.stop(); i%2 == 0 {
			goOn()
			servers[i%3] = h.startWeb(t, b, i%3, 1+i/3)
		}
		goOn()
	}
	printed := pmie.Output()
	printed = printed[skipped:strings.LastIndex(printed, "\n")]
	verdicts := regexp.MustCompile(`(?m)^(failing|slow): (\S+)`).FindAllStringSubmatch(printed, -1)
	for _, v := range verdicts {
		if want := map[string]string{"failing": "false", "slow": "true"}[v[1]]; v[2] != want || len(verdicts) < 70 {
			t.Fatalf("pmie printed:\n%s", printed)
		}
	}

	for _, w := range servers {
		b.set(w, false)
	}
	made := b.made
	logger.AwaitCount(t, 2, fmt.Sprintf("value %d\n", made), "hub.web.wait.all.count")
	archive := logger.Finish(t)
	for metric, want := range map[string]int{"hub.web.requests": made, "hub.web.errors": made / 10, "hub.web.wait.count": made, "hub.web.wait.all.bucket": made} {
		last, sum := map[string]int{}, 0
		for _, m := range orderLine.FindAllStringSubmatch(logger.Dump(metric), -1) {
			value, _ := strconv.Atoi(m[3])
			if value < last[m[1]] {
				t.Errorf("%s fell from %d to %d", metric, last[m[1]], value)
			}
			sum, last[m[1]] = sum+value-last[m[1]], value
		}
		if sum != want {
			t.Errorf("the archive's %s come to %d, want %d", metric, sum, want)
		}
	}
	if out := h.Output(t, "pmlogcheck", "-w", archive); out != "" {
		t.Errorf("pmlogcheck says:\n%s", out)
	}
}

// Each process has counted before it publishes, and as much as the last.
func TestOwnCountersAreAddedUpThoughTheyDoNotFall(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	c := h.client(t)
	for run := range 2 {
		var jobs pmda.Map[atomic.Uint64]
		jobs.Get("mail").Add(1)
		prom, starts := prometheus.NewRegistry(), prometheus.NewCounter(prometheus.CounterOpts{Name: "starts_total"})
		starts.Inc()
		prom.MustRegister(starts, prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "servers_total"}, func() float64 { return 1 }))
		shop := h.publish(t, pmda.Agent{Name: "shop"}, registry(t, prombridge.New("prom", prom),
			jobs.Table(&pmda.InDom{Name: "queues"}, pmda.Col(pmda.Metric{Name: "jobs", Sem: pcp.Counter}, (*atomic.Uint64).Load)),
			pmda.Func(pmda.Metric{Name: "loads", Sem: pcp.Counter, PerProcess: true}, func() int { return 1 })))
		awaitValues(t, c, "hub.shop.jobs", fmt.Sprint("mail=", run+1))
		awaitValues(t, c, "hub.shop.loads", fmt.Sprint(run+1))
		awaitValues(t, c, "hub.shop.prom.starts_total", fmt.Sprint(run+1))
		awaitValues(t, c, "hub.shop.prom.servers_total", "1")
		shop.stop()
	}
}

func TestAPollersCountersPassThrough(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	c := h.client(t)
	for _, commits := range []uint64{100, 7} { // The server has restarted too.
		poller := &pmda.Poller[uint64]{
			InDom: &pmda.InDom{Name: "servers"}, HealthPrefix: "poll",
			Read:    func(context.Context, pmda.Target) (uint64, error) { return commits, nil },
			Columns: []pmda.Column[uint64]{pmda.Col(pmda.Metric{Name: "commits", Sem: pcp.Counter}, func(n uint64) uint64 { return n })},
		}
		pcplab.Check(t, poller.SetTargets(pmda.Target{Name: "db"}))
		h.publish(t, pmda.Agent{Name: "watch"}, registry(t, poller))
		awaitValues(t, c, "hub.watch.commits", fmt.Sprint("db=", commits))
	}
}
