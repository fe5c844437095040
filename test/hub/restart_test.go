package hub

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestPmloggerOutlives200KillsAndRestarts(t *testing.T) {
	t.Parallel()
	h, shop := startHost(t), pcplab.Build(t, "./test/hub/shop")
	c, random := h.client(t), rand.New(rand.NewPCG(15, 3))
	logger := h.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub"}, Interval: "20 msec"})

	// Two processes compete for shop, and web has two replicas.
	slots := [][]string{{"-name", "shop"}, {"-name", "shop"}, {"-name", "web", "-replica", "a"}, {"-name", "web", "-replica", "b"}}
	running := make([]*pcplab.Process, len(slots))
	start := func(i int) {
		running[i] = h.Background(t, shop, append(slices.Clip(slots[i]), "-version", strconv.Itoa(random.IntN(4)))...)
	}
	awaitServing := func(i int) {
		logger.Eventually(t, func() error {
			got, err := values(t.Context(), c, "hub."+slots[i][1]+".pid")
			if !strings.Contains(got, strconv.Itoa(running[i].PID())) {
				return fmt.Errorf("process %d does not serve: %q, %w", running[i].PID(), got, err)
			}
			return nil
		})
	}
	// Of two rivals, the later to call Publish serves, and a busy machine may run the younger first.
	startLast := func(i int) {
		if slots[i][1] == "shop" {
			running[1-i].Await(t, "publishing through the hub")
		}
		start(i)
	}
	for i := range slots {
		start(i)
		awaitServing(i)
	}
	descs := map[string]pcp.Desc{}
	for kill := range 200 {
		i := random.IntN(len(slots))
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) // to vary where the kill strikes
		pcplab.Check(t, running[i].Kill())
		if random.IntN(3) == 0 {
			start(i)
		} else {
			startLast(i)
			awaitServing(i)
		}
		if kill%20 != 0 {
			continue
		}
		metrics, err := c.Metrics(t.Context(), "hub")
		pcplab.Check(t, err)
		for _, m := range metrics {
			if was, ok := descs[m.Name]; m.Err != nil || ok && was != m.Desc {
				t.Fatalf("after %d kills %s is %+v, %v; it was %+v", kill, m.Name, m.Desc, m.Err, was)
			}
			descs[m.Name] = m.Desc
		}
	}
	pcplab.Check(t, running[0].Kill())
	startLast(0)
	logger.Await(t, fmt.Sprint("value ", running[0].PID()), "hub.shop.pid")

	archive := logger.Finish(t)
	for _, metric := range []string{"hub.shop.orders", "hub.web.orders"} {
		ids := map[string]string{}
		if n := checkOrders(t, logger.Dump(metric), ids); n < 40 || len(ids) != map[string]int{"hub.shop.orders": 4, "hub.web.orders": 8}[metric] {
			t.Errorf("the archive has %d values of %s, of the instances %v", n, metric, ids)
		}
	}
	for name := range strings.FieldsSeq(h.Output(t, "pminfo", "-a", archive, "hub.shop")) {
		h.Replay(t, archive, name)
	}
	if drops := h.Drops("hub"); drops > 0 {
		t.Errorf("pmcd dropped the hub %d times", drops)
	}
}

func TestAnyOrder(t *testing.T) {
	t.Parallel()
	tree, shop := pcplab.NewTree(t), pcplab.Build(t, "./test/hub/shop")
	hublab.Socket(tree)
	service := tree.Background(t, shop)
	service.Await(t, "waiting for the hub")
	h := startHostIn(t, tree)
	ids, described := map[string]string{}, ""
	var archives []string
	check := func() {
		t.Helper()
		checkOrders(t, h.Await(t, "value 11", "pminfo", "-f", "hub.shop.orders"), ids)
		if now := h.Output(t, "pminfo", "-md", "hub.shop"); described != "" && now != described {
			t.Errorf("descriptors changed from\n%s\nto\n%s", described, now)
		} else {
			described = now
		}
		logger := h.Record(t, "hub")
		logger.Await(t, "value 11", "hub.shop.orders")
		archives = append(archives, logger.Finish(t))
	}
	check()
	folder, err := os.Stat(tree.Path("var/tmp/hub"))
	pcplab.Check(t, err)

	pcplab.Check(t, h.Restart())
	check()
	// Each change of state is logged once, however many attempts it took.
	if log := service.Output(); strings.Count(log, "waiting for the hub") != 2 || strings.Count(log, "publishing through") != 2 || strings.Count(log, "\n") != 4 {
		t.Errorf("the service's log is:\n%s", log)
	}

	// With both gone, all that is left of the service is what the hub had saved.
	hub, err := hublab.PID(tree)
	pcplab.Check(t, err)
	pcplab.Check(t, service.Kill())
	pcplab.Check(t, syscall.Kill(hub, syscall.SIGKILL))
	h.Await(t, "No value(s) available", "pminfo", "-f", "hub.shop.orders")
	if now := h.Output(t, "pminfo", "-md", "hub.shop"); now != described {
		t.Errorf("a service that is down is described as\n%s", now)
	}
	tree.Background(t, shop)
	check()
	h.Merge(t, archives...)
	if now, err := os.Stat(tree.Path("var/tmp/hub")); err != nil || !os.SameFile(folder, now) {
		t.Errorf("the socket's folder was replaced: %v", err)
	}
}

func TestARollingDeploymentFailsNoFetch(t *testing.T) {
	t.Parallel()
	h, shop := startHost(t), pcplab.Build(t, "./test/hub/shop")
	c := h.client(t)
	h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("pid", 1)))
	awaitValues(t, c, "hub.shop.pid", "1")
	fetchUntil := func(before, after string) {
		t.Helper()
		for got, deadline := before, time.Now().Add(pcplab.Timeout); got != after; {
			var err error
			if got, err = values(t.Context(), c, "hub.shop.pid"); err != nil || got != before && got != after || time.Now().After(deadline) {
				t.Fatalf("between %s and %s a fetch gave %q, %v", before, after, got, err)
			}
		}
	}

	starting := registry(t, constant("pid", 2))
	started := starting.Starting()
	h.publish(t, pmda.Agent{Name: "shop"}, starting)
	awaitValues(t, c, "hub.control.connections", "shop=2")
	if got, err := values(t.Context(), c, "hub.shop.pid"); got != "1" {
		t.Errorf("while the second process starts, a fetch gives %q, %v", got, err)
	}
	started()
	fetchUntil("1", "2")

	// This one is shut down in the middle of a fetch.
	var leaving atomic.Pointer[service]
	leaving.Store(h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("marker", 1), &pmda.Group[int]{
		Collect: func(ctx context.Context) (int, error) {
			go leaving.Load().stop()
			<-ctx.Done()
			return 0, ctx.Err()
		},
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "pid"}, func(n int) int { return n })},
	})))
	awaitValues(t, c, "hub.shop.marker", "1")
	fetchUntil("none", "2")

	for range 10 {
		next := h.Background(t, shop)
		fetchUntil("2", strconv.Itoa(next.PID()))
		pcplab.Check(t, next.Signal(syscall.SIGKILL))
		fetchUntil(strconv.Itoa(next.PID()), "2")
	}
}

func TestANewVersionUnderARunningPmlogger(t *testing.T) {
	t.Parallel()
	h, shop := startHost(t, "--record", "shop"), pcplab.Build(t, "./test/hub/shop")
	wantAll(t, h.Output(t, "pminfo", "-f", "hub.control.recorded"), `"hub.control hub.shop"`)
	logger := h.Record(t, "hub.control", "hub.shop")
	first := h.Background(t, shop)
	logger.Await(t, "value 7", "hub.shop.size")

	narrower := h.Background(t, shop, "-version", "1")
	logger.Await(t, fmt.Sprint("value ", narrower.PID()), "hub.shop.pid")
	wantAll(t, h.Output(t, "pminfo", "-df", "hub.shop.size"), "64-bit unsigned", "value 7")

	const second = "hub.shop.size_shape_"
	h.Background(t, shop, "-version", "2").Await(t, "so it is served as "+second)
	awaitText(t, h.hubLog, "so it is served as "+second)
	logger.Await(t, `value "seven"`)
	wantAll(t, h.Output(t, "pminfo", "-df", "hub.shop.size"), "64-bit unsigned", "No value(s) available")
	h.Replay(t, logger.Finish(t), "hub.shop.size")

	pcplab.Check(t, first.Kill())
	pcplab.Check(t, narrower.Kill())
	h.Output(t, "pmstore", "hub.control.forget", "shop")
	h.Await(t, `value "seven"`, "pminfo", "-f", "hub.shop.size")
}

func TestPmloggerRecordsInstancesThatComeAfterItsFirstSightOfAService(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	logger := h.Record(t, "hub")
	for _, replica := range []string{"a", "b"} {
		h.publish(t, pmda.Agent{Name: "web", Replica: replica}, registry(t, constant("up", 1)))
		logger.Await(t, strconv.Quote(replica)+"] value 1", "hub.web.up")
	}
	logger.Finish(t)
}
