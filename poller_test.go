package pmda_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A pipeListener yields the connections in its channel, which a synctest bubble can wait on.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

// serveInBubble serves h in memory, with the default timeout and real scheduling.
func serveInBubble(t *testing.T, h pmda.Handler) *rig {
	t.Helper()
	r := &rig{TB: t, log: new(lockedBuffer)}
	r.agent = pmda.Agent{Name: "t", Domain: domain, StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(r.log, nil))}
	ours, theirs := net.Pipe()
	listener := &pipeListener{conns: make(chan net.Conn, 1), closed: make(chan struct{})}
	listener.conns <- theirs
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.agent.Serve(ctx, listener, h) }()
	var err error
	r.peer, err = pmcd.Connect(ctx, ours, pmcd.Options{Handshake: time.Minute, Timeout: time.Minute})
	must(t, err)
	r.stop = sync.OnceFunc(func() {
		cancel()
		isError(t, <-served, context.Canceled)
		r.peer.Close()
	})
	t.Cleanup(r.stop)
	r.Client = r.peer.NewClient(nil)
	return r
}

// A fleet is a poller whose readings count the polls so far. The target "hung"
// never answers, and "down" refuses.
type fleet struct {
	*pmda.Poller[int64]
	polls, open atomic.Int64
}

func (f *fleet) Close() error {
	f.open.Add(-1)
	return nil
}

func newFleet(t *testing.T, names ...string) *fleet {
	t.Helper()
	f := new(fleet)
	f.Poller = &pmda.Poller[int64]{
		InDom: &pmda.InDom{Name: "t.server"}, HealthPrefix: "t.poll",
		Columns: []pmda.Column[int64]{pmda.Col(pmda.Metric{Name: "t.polls"}, itself[int64])},
		Read: func(ctx context.Context, target pmda.Target) (int64, error) {
			_, err := pmda.KeepOpen(ctx, func() (*fleet, error) {
				f.open.Add(1)
				return f, nil
			})
			switch target.Name {
			case "hung":
				<-ctx.Done()
				return 0, ctx.Err()
			case "down":
				return 0, errors.New("refused " + target.Secret)
			}
			return f.polls.Add(1), err
		},
	}
	var targets []pmda.Target
	for _, name := range names {
		targets = append(targets, pmda.Target{Name: name, Secret: "hunter2"})
	}
	must(t, f.SetTargets(targets...))
	return f
}

func (r *rig) expectAfter(delay time.Duration, want string, names ...string) {
	r.Helper()
	began := time.Now()
	r.expect(want, names...)
	equal(r, time.Since(began), delay)
}

func TestPollerServesValuesAndHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, "good", "hung", "down")
		r := serveInBubble(t, registry(t, f.Poller))
		r.expectAfter(500*time.Millisecond, "0=1 2=0", "t.poll.up")
		r.expectAfter(0, "0=1 | 0=500000000 | 0=0 1=0 2=3", "t.polls", "t.poll.age", "t.poll.failures")
		time.Sleep(4500 * time.Millisecond)
		synctest.Wait()
		r.expectAfter(0, "0=6 | 0=1 1=0 2=0 | 0=0 1=5000000000 2=0 | 0= 1=no answer within 5s 2=refused xxxxx",
			"t.polls", "t.poll.up", "t.poll.duration", "t.poll.last_error")
		if log := r.log.String(); strings.Contains(log, "hunter2") || strings.Contains(log, "late") || !strings.Contains(log, "target=down") {
			t.Errorf("the log is:\n%s", log)
		}

		must(t, f.SetTargets(pmda.Target{Name: "down", Labels: pcp.Labels{pcp.NewLabel("zone", "b")}}))
		labels, err := r.InstanceLabels(t.Context(), r.desc("t.polls").InDom)
		equal(t, fmt.Sprint(labels[2], err), `{"zone":"b"} <nil>`)
		synctest.Wait() // With another secret it is a new target, whose first poll is in the background.
		r.expect("2=0", "t.poll.up")
	})
}

func TestNothingIsPolledAfterTheEnd(t *testing.T) {
	for name, end := range map[string]func(*rig, *pmda.Registry, pmda.Source){
		"Serve":      func(r *rig, _ *pmda.Registry, _ pmda.Source) { r.stop() },
		"Unregister": func(_ *rig, reg *pmda.Registry, s pmda.Source) { reg.Unregister(s) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, "good", "hung")
			reg := registry(t, f.Poller)
			r := serveInBubble(t, reg)
			r.expect("0=1 | 0=1", "t.poll.up", "t.polls")
			end(r, reg, f.Poller)
			open := f.open.Load()
			time.Sleep(time.Minute)
			for range f.Readings(t.Context()) {
				t.Errorf("after %s there is a reading", name)
			}
			if open != 0 || f.polls.Load() != 1 {
				t.Errorf("after %s, %d connections were open, and there have been %d polls", name, open, f.polls.Load())
			}

			if name == "Serve" {
				r = serveInBubble(t, reg)
			} else {
				must(t, reg.Register(f.Poller))
			}
			r.expect("0=1 | 0=2", "t.poll.up", "t.polls")
		})
	}
}

func TestPollerInTwoRegistriesOutlastsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, "good")
		first, second := serveInBubble(t, registry(t, f.Poller)), serveInBubble(t, registry(t, f.Poller))
		first.expect("0=1", "t.polls")
		first.stop()
		time.Sleep(time.Second)
		second.expect("0=2", "t.polls")
	})
}

func TestSourcesOfOneFetchShareThePollersReadings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, "good")
		f.OnDemand = true
		slow := group("t.slow", func(ctx context.Context) (sum int, _ error) {
			time.Sleep(time.Second) // far longer than a reading is cached
			for _, reading := range f.Readings(ctx) {
				sum += int(reading)
			}
			return sum, nil
		})
		r := serveInBubble(t, registry(t, f.Poller, slow))
		r.expect("0=1 | 1", "t.polls", "t.slow")
		r.expect("0=2 | 2", "t.polls", "t.slow")
	})
}

func TestPanicInAColumnLeavesTheHealth(t *testing.T) {
	f := newFleet(t, "good")
	f.Columns = []pmda.Column[int64]{pmda.Col(pmda.Metric{Name: "t.bad"}, func(int64) int { panic("oops") })}
	serve(t, registry(t, f.Poller)).await("PM_ERR_GENERIC | 0=1", "t.bad", "t.poll.up")
}

func TestBadPollersAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*pmda.Poller[int64]){
		"has no InDom":                func(p *pmda.Poller[int64]) { p.InDom = nil },
		"has no HealthPrefix":         func(p *pmda.Poller[int64]) { p.HealthPrefix = "" },
		"has no Read function":        func(p *pmda.Poller[int64]) { p.Read = nil },
		"has a negative":              func(p *pmda.Poller[int64]) { p.Timeout = -1 },
		"a MaxAge below its Interval": func(p *pmda.Poller[int64]) { p.MaxAge = time.Millisecond },
		`metric "t.polls.up"`:         func(p *pmda.Poller[int64]) { p.HealthPrefix = "t.polls" },
		"a column is nil":             func(p *pmda.Poller[int64]) { p.Columns[0] = nil },
	} {
		bad, reg := newFleet(t), new(pmda.Registry)
		spoil(bad.Poller)
		if err := reg.Register(bad.Poller); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		must(t, reg.Register(newFleet(t).Poller)) // Nothing of the bad one is left.
	}
}
