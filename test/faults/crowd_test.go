package faults

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// serveRecordable is serveHandler with the default timeout, and a pmcd that pmlogger can record.
func serveRecordable(t *testing.T, h pmda.Handler) (*client, *logBuffer) {
	t.Helper()
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	log, config := a.embedWithTimeout(t, tree, h, 0), a.config()
	config.Self = true
	daemon := tree.Start(t, config)
	t.Cleanup(func() { wantDrops(t, daemon, 0) })
	return newClient(t, daemon), log
}

// If each of the clients had a call of its own, one round of pmcd would outlast the
// timeout of pmlogger and of pminfo.
func TestThirtyClientsOfASlowCollector(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	slow := pmda.Func(pmda.Metric{Name: "faulty.slow"}, func() int64 {
		time.Sleep(450 * time.Millisecond)
		return calls.Add(1)
	})
	c, _ := serveRecordable(t, newRegistry(t, slow))
	daemon := c.daemon
	logger := daemon.Record(t, "pmcd.pid", "faulty.pid")
	var samplers []*pcplab.Process
	for range 30 {
		samplers = append(samplers, daemon.Background(t, "pmval", "-h", daemon.Host(), "-t", "1", "faulty.slow"))
		samplers[len(samplers)-1].Await(t, "samples:") // pmcd's queue of connections is short.
	}
	calls.Store(0)

	var longest time.Duration
	logger.Eventually(t, func() error {
		began := time.Now()
		daemon.Output(t, "pminfo", "-f", "pmcd.pid")
		if longest = max(longest, time.Since(began)); calls.Load() < 5 {
			return fmt.Errorf("%d calls", calls.Load())
		}
		return nil
	})
	t.Logf("pminfo took %v at most", longest)
	for _, s := range samplers {
		pcplab.Check(t, s.Stop())
		if out := s.Output(); !strings.Contains(out, "faulty.slow") || strings.Contains(out, "Timeout") {
			t.Errorf("pmval printed:\n%s", out)
		}
	}
	logger.Finish(t)
}

// 400 of 2,000 targets hang together, in reads that end only with their context. It is not parallel,
// as on a busy machine the polls need all the time that this process gets.
func TestHungTargetsCostOnlyThemselves(t *testing.T) {
	pcplab.SkipSecondRun(t)
	var outage atomic.Bool
	var rack pmda.TargetSetting[int]
	servers := &pmda.Poller[int]{
		InDom: &pmda.InDom{Name: "faulty.server"}, HealthPrefix: "faulty.poll",
		Interval: 5 * time.Second, // A busy machine can starve a healthy target for a second or two.
		Columns:  []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "faulty.rack"}, func(n int) int { return n })},
		Read: func(ctx context.Context, server pmda.Target) (int, error) {
			if outage.Load() && rack.Get(server) == 0 {
				<-ctx.Done()
			}
			return rack.Get(server), ctx.Err()
		},
	}
	targets := make([]pmda.Target, 2000)
	for i := range targets {
		targets[i] = rack.With(pmda.Target{Name: fmt.Sprint("s", i)}, i/400)
	}
	pcplab.Check(t, servers.SetTargets(targets...))
	c, _ := serveRecordable(t, newRegistry(t, servers))
	logger := c.daemon.Record(t, "faulty.pid")
	desc := c.desc(t, "faulty.rack")
	awaitValues := func(want, least int) {
		logger.Eventually(t, func() error {
			samples, err := c.Samples(t.Context(), desc)
			if err == nil && len(samples) < least {
				t.Fatalf("only %d targets have values", len(samples))
			}
			if err == nil && len(samples) != want {
				err = fmt.Errorf("%d targets have values", len(samples))
			}
			return err
		})
	}
	awaitValues(2000, 0)
	outage.Store(true)
	awaitValues(1600, 1600)
	outage.Store(false)
	awaitValues(2000, 1600)
	logger.Finish(t)
}

// A driver is a connection that must not be closed while it is in use.
type driver struct {
	inUse                 atomic.Bool
	closed, closedTooSoon *atomic.Int32
}

func (d *driver) Close(context.Context) error {
	if d.closed.Add(1); d.inUse.Load() {
		d.closedTooSoon.Add(1)
	}
	return nil
}

func TestPollerRecordsNoSecretAndClosesNoConnectionInUse(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	var closed, closedTooSoon atomic.Int32
	servers := &pmda.Poller[int]{
		InDom: &pmda.InDom{Name: "faulty.server"}, HealthPrefix: "faulty.poll", Timeout: time.Second,
		Read: func(ctx context.Context, server pmda.Target) (int, error) {
			if server.Name != "hung" {
				return 0, fmt.Errorf("%s refuses tiger", server.Addr)
			}
			d, err := pmda.KeepOpen(ctx, func() (*driver, error) { return &driver{closed: &closed, closedTooSoon: &closedTooSoon}, nil })
			if err != nil {
				return 0, err
			}
			d.inUse.Store(true)
			defer d.inUse.Store(false)
			<-ctx.Done()
			time.Sleep(100 * time.Millisecond)
			return 0, ctx.Err()
		},
	}
	pcplab.Check(t, servers.SetTargets(pmda.Target{Name: "hung"},
		pmda.Target{Addr: "scott/tiger@db:1521/orcl"}, pmda.Target{Addr: "AccountName=a;AccountKey=tiger"}, pmda.Target{Addr: "db://db/?key=tiger"}))
	c, log := serveRecordable(t, newRegistry(t, servers))
	logger := c.daemon.Record(t, "faulty.poll")
	logger.Await(t, `"target-2"] value "xxxxx refuses xxxxx"`, "faulty.poll.last_error")
	logger.Await(t, "no answer within 1s", "faulty.poll.last_error")
	awaitText(t, func() string { return fmt.Sprint(closed.Load() > 0) }, "true")
	awaitText(t, log.String, "give this target a Name")
	if shown := log.String() + c.daemon.Output(t, "pmdumplog", "-a", logger.Finish(t)); strings.Contains(shown, "tiger") || closedTooSoon.Load() > 0 {
		t.Errorf("%d connections were closed in use, and the log and the archive have:\n%.4000s", closedTooSoon.Load(), shown)
	}
}
