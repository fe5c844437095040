package poll

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/pcp"
)

const wait = 500 * time.Millisecond

// A lab is a Set whose readings are the times at which they were taken.
type lab struct {
	Set[time.Time]
	t *testing.T

	mu                    sync.Mutex // guards the fields below
	behaviour             map[string]func(context.Context, *socket) error
	reads                 map[string][]time.Time
	open, opened          int
	running, mostAtOnce   int
	log                   strings.Builder
	announcedLabelChanges int
}

// A socket may be closed while it is in use.
type socket struct {
	net.Conn
	lab    *lab
	closed chan struct{}
}

func (c *socket) Close() error {
	c.lab.locked(func() { c.lab.open-- })
	close(c.closed)
	return nil
}

func (l *lab) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *lab) Write(p []byte) (int, error) {
	l.locked(func() { l.log.Write(p) })
	return len(p), nil
}

func (l *lab) read(ctx context.Context, target Target) (time.Time, error) {
	var behave func(context.Context, *socket) error
	l.locked(func() {
		behave, l.reads[target.Name] = l.behaviour[target.Name], append(l.reads[target.Name], time.Now())
		l.running++
		l.mostAtOnce = max(l.mostAtOnce, l.running)
	})
	defer l.locked(func() { l.running-- })
	c, err := KeepOpen(ctx, func() (*socket, error) {
		l.locked(func() { l.open, l.opened = l.open+1, l.opened+1 })
		return &socket{lab: l, closed: make(chan struct{})}, nil
	})
	if err == nil && behave != nil {
		err = behave(ctx, c)
	}
	return time.Now(), err
}

// run also checks that Stop leaves nothing open and nothing to happen later.
func run(t *testing.T, opts Options[time.Time], test func(*lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{t: t, behaviour: map[string]func(context.Context, *socket) error{}, reads: map[string][]time.Time{}}
		opts.Read = l.read
		l.Configure(opts)
		l.Start(Agent{
			Log: ratelog.New(slog.New(slog.NewTextHandler(l, nil))), Wait: wait,
			LabelsChanged: func() { l.announcedLabelChanges++ },
		})
		t.Cleanup(l.Stop) // in case the test ends early
		test(l)
		l.Stop()
		var before string
		l.locked(func() { before = fmt.Sprint(0, l.opened, l.reads, l.log.String()) })
		l.Status(context.Background())
		l.sleep(time.Hour)
		if after := fmt.Sprint(l.open, l.opened, l.reads, l.log.String()); after != before {
			t.Errorf("after Stop:\n%s\nwant:\n%s", after, before)
		}
	})
}

func (l *lab) set(names ...string) {
	l.t.Helper()
	var targets []Target
	for _, name := range names {
		targets = append(targets, Target{Name: name})
	}
	if err := l.SetTargets(targets); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) behave(name string, f func(context.Context, *socket) error) {
	l.locked(func() { l.behaviour[name] = f })
}

func (*lab) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (l *lab) readTimes(name string) (times []time.Time) {
	l.locked(func() { times = l.reads[name] })
	return times
}

// expect checks which targets have a reading, and how long it takes to learn that.
func (l *lab) expect(current string, took time.Duration) []Status[time.Time] {
	l.t.Helper()
	began := time.Now()
	all := l.Status(l.t.Context())
	var names []string
	for _, s := range all {
		if s.Current {
			names = append(names, s.Name)
		}
	}
	if got := strings.Join(names, " "); got != current || time.Since(began) != took {
		l.t.Errorf("got readings of %q after %v, want %q after %v", got, time.Since(began), current, took)
	}
	return all
}

func (l *lab) expectConns(open, opened int) {
	l.t.Helper()
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open != open || l.opened != opened {
		l.t.Errorf("%d of %d connections are open, want %d of %d", l.open, l.opened, open, opened)
	}
}

// hang ignores its context, as a read from a socket does.
func hang(_ context.Context, c *socket) error {
	<-c.closed
	return errors.New("closed")
}

func refuse(context.Context, *socket) error { return errors.New("refused") }

func take(d time.Duration) func(context.Context, *socket) error {
	return func(ctx context.Context, _ *socket) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func TestPollsOnlyWhileAsked(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		l.set("a")
		l.behave("a", take(time.Millisecond))
		l.sleep(time.Hour)
		l.expectConns(0, 0)
		for round := 1; round <= 2; round++ {
			l.expect("a", time.Millisecond)
			l.sleep(time.Minute)
			l.expect("a", 0)
			l.expectConns(1, round)
			l.sleep(time.Hour)
			l.expectConns(0, round)
			if n := len(l.readTimes("a")); n != 151*round {
				t.Errorf("%d polls", n)
			}
		}
	})
}

func TestFaultsCostOnlyTheirTarget(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		l.set("good", "hung", "refused", "panics", "exits", "nil")
		l.behave("hung", hang)
		l.behave("refused", refuse)
		l.behave("panics", func(context.Context, *socket) error { panic("oops") })
		l.behave("exits", func(context.Context, *socket) error { runtime.Goexit(); return nil })
		l.behave("nil", func(context.Context, *socket) error { return (*runtime.TypeAssertionError)(nil) })
		if hung := l.expect("good", wait)[1]; hung.Runs > 0 {
			t.Errorf("before its deadline: %+v", hung)
		}
		l.expect("good", 0)
		l.sleep(5 * time.Second)
		for i, want := range []string{"", "no answer within 5s", "refused", "panic: oops", "panic: runtime.Goexit", "panic: runtime error"} {
			if s := l.expect("good", 0)[i]; !strings.HasPrefix(Message(s.LastErr), want) || (s.Err != nil) != (i > 0) || (s.Err != nil) != (s.Failures > 0) {
				t.Errorf("got %+v, want the error %q", s, want)
			}
		}
		l.locked(func() { clear(l.behaviour) })
		l.sleep(time.Minute)
		l.expect("good hung refused panics exits nil", 0)
		for line, want := range map[string]int{`"poll failed" target=refused`: 1, `"poll panicked" target=panics`: 1, "answers again": 5} {
			if log := l.log.String(); strings.Count(log, line) != want {
				t.Errorf("want %d of %s in:\n%s", want, line, log)
			}
		}
	})
}

func TestStuckReadIsNotRepeatedAndHoldsNoPlace(t *testing.T) {
	run(t, Options[time.Time]{Concurrency: 1}, func(l *lab) {
		l.set("stuck")
		release := make(chan struct{})
		l.behave("stuck", func(context.Context, *socket) error { <-release; return nil })
		l.expect("", wait)
		l.set("stuck", "good")
		l.sleep(time.Second)
		l.expect("", 0) // It has the only place until its timeout.
		l.sleep(time.Minute)
		if l.expect("good", 0); len(l.readTimes("stuck")) != 1 {
			t.Errorf("it was read at %v", l.readTimes("stuck"))
		}
		close(release)
		l.sleep(time.Millisecond)
		l.expect("stuck good", 0)
	})
}

func TestOldAndFailedReadingsAreNotServed(t *testing.T) {
	run(t, Options[time.Time]{MaxAge: 2 * time.Second}, func(l *lab) {
		l.set("slow", "failed")
		l.expect("slow failed", 0)
		l.behave("slow", take(4*time.Second))
		l.behave("failed", refuse)
		l.sleep(2 * time.Second)
		l.expect("slow", 0)
		l.sleep(1)
		if s := l.expect("", 0)[0]; s.Err != nil || time.Since(s.Succeeded) != 2*time.Second+1 || !s.Value.IsZero() {
			t.Errorf("got %+v", s)
		}
	})
}

func TestSlowTargetHasNoGapsByDefault(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		l.set("slow")
		l.behave("slow", take(4900*time.Millisecond))
		l.expect("", wait)
		l.sleep(5 * time.Second)
		for range 300 {
			l.expect("slow", 0)
			l.sleep(100 * time.Millisecond)
		}
	})
}

func TestHungTargetHasNoValuesRatherThanFlatOnes(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		l.set("a")
		l.expect("a", 0)
		l.behave("a", hang)
		l.sleep(2 * time.Second)
		l.expect("", 0)
	})
}

func TestSlowTargetIsRecordedAtLongIntervals(t *testing.T) {
	run(t, Options[time.Time]{Interval: time.Minute}, func(l *lab) {
		l.set("slow", "quick")
		l.behave("slow", take(time.Second))
		for sample := range 5 {
			if all := l.Status(l.t.Context()); all[0].Current != (sample > 0) || !all[1].Current {
				t.Errorf("sample %d is %+v", sample, all)
			}
			l.sleep(time.Hour)
		}
		l.expectConns(1, 1+5) // The quick one is left alone meanwhile.
		l.sleep(25 * time.Hour)
		l.expectConns(0, 1+5)
		l.expect("quick", 25*time.Millisecond) // The other is known to be too slow to wait for.
	})
}

func TestBackOff(t *testing.T) {
	run(t, Options[time.Time]{IdleTimeout: time.Hour}, func(l *lab) {
		l.set("a")
		l.behave("a", refuse)
		l.expect("", 0)
		l.sleep(3 * time.Minute)
		times := l.readTimes("a")
		for i := range times[1:] {
			pause, most := times[i+1].Sub(times[i]), min(max(times[i].Sub(times[0])/4, 250*time.Millisecond), 30*time.Second)
			if pause > most || pause < most*7/10 {
				t.Errorf("pause %d is %v, want nearly %v", i, pause, most)
			}
		}
		l.expectConns(0, len(times))
	})
}

// Readings that are as far apart as the fetches make a client's rates exact.
func TestTargetsAreSpreadOutAndKeepTheirRhythm(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		names := numbered("t", 50)
		l.set(names...)
		l.Status(context.Background())
		l.sleep(time.Second)
		before, distinct := l.Status(context.Background()), map[time.Time]bool{}
		for _, period := range []time.Duration{time.Second, 10 * time.Second, time.Minute} {
			l.sleep(period)
			after := l.Status(context.Background())
			for i := range after {
				if apart := after[i].Value.Sub(before[i].Value); apart != period {
					t.Errorf("fetches %v apart got readings %v apart", period, apart)
				}
				distinct[after[i].Value] = true
			}
			before = after
		}
		if len(distinct) < 2*len(names) {
			t.Errorf("3 polls of %d targets fell on only %d moments", len(names), len(distinct))
		}
	})
}

func TestConcurrency(t *testing.T) {
	run(t, Options[time.Time]{Concurrency: 4, IdleTimeout: time.Hour}, func(l *lab) {
		names := numbered("t", 40)
		l.set(names...)
		for _, name := range names {
			l.behave(name, take(10*time.Millisecond))
		}
		if l.expect(strings.Join(names, " "), 100*time.Millisecond); l.mostAtOnce != 4 {
			t.Errorf("%d polls ran at once", l.mostAtOnce)
		}
		for _, name := range names[1:] {
			l.behave(name, hang)
		}
		l.sleep(2 * time.Minute) // by now each has failed once
		for range 100 {
			if s := l.expect("t0", 0)[0]; time.Since(s.Succeeded) > time.Second {
				t.Fatalf("hung targets delay the healthy one: %+v", s)
			}
			l.sleep(time.Second)
		}
	})
}

func TestOnDemand(t *testing.T) {
	run(t, Options[time.Time]{OnDemand: true}, func(l *lab) {
		l.set("a", "b")
		l.behave("a", take(time.Millisecond))
		l.expect("a b", time.Millisecond)
		l.sleep(80 * time.Millisecond)
		l.expect("a b", 0)
		l.sleep(time.Minute)
		if s := l.expect("a b", time.Millisecond)[0]; time.Since(s.Succeeded) != 0 || len(l.readTimes("a")) != 2 {
			t.Errorf("got %+v after reads at %v", s, l.readTimes("a"))
		}
		l.behave("b", hang)
		l.sleep(time.Second)
		l.expect("a", wait)
		for range 20 {
			l.sleep(time.Second)
			began := time.Now()
			if all := l.Status(l.t.Context()); !all[0].Current || all[1].Current || time.Since(began) > wait/2 {
				t.Errorf("got %+v after %v", all, time.Since(began))
			}
		}
		l.behave("b", nil)
		l.sleep(time.Hour)
		l.expectConns(0, 1+len(l.readTimes("b"))-2)
	})
}

func TestChangingTargets(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		l.set("kept", "moved", "removed", "busy")
		l.behave("busy", hang)
		l.expect("kept moved removed", wait)
		err := l.SetTargets([]Target{{Name: "added"}, {Name: "moved", Addr: "new"}, {Name: "kept", Labels: pcp.Labels{pcp.NewLabel("a", 1)}}})
		if err != nil {
			t.Fatal(err)
		}
		l.expectConns(3, 6)
		l.sleep(10 * time.Second)
		all := l.expect("added moved kept", 0)
		if len(all) != 3 || len(all[2].Labels) != 1 || l.announcedLabelChanges != 1 || len(l.readTimes("removed"))+len(l.readTimes("busy")) != 2 || l.log.Len() > 0 {
			t.Errorf("got %+v, the reads %v and the log %s", all, l.reads, &l.log)
		}
		for want, targets := range map[string][]Target{
			"target 1 has no name and no address":   {{}},
			`targets 1 and 2 are both called "a"`:   {{Name: "a"}, {Name: "a"}},
			"targets 1 and 2 have the same address": {{Addr: "x://a:1@h"}, {Addr: "x://a:1@h"}},
			`target 1: `:                            {{Name: "a", Labels: pcp.Labels{pcp.NewLabel("no good", 1)}}},
		} {
			if err := l.SetTargets(targets); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		l.expect("added moved kept", 0)
	})
}

func TestCredentialsStayHidden(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		const address = "redis://ann:hunter2@db:1"
		if err := l.SetTargets([]Target{{Name: address, Addr: address, Secret: "sesame"}, {Name: "b", Secret: "sesame"}}); err != nil {
			t.Fatal(err)
		}
		l.behave("redis://db:1", func(context.Context, *socket) error {
			return errors.New(address + " refused hunter2" + strings.Repeat(" sesame", 1000))
		})
		l.behave("b", func(context.Context, *socket) error { panic("sesame") })
		all := l.expect("", 0)
		shown := fmt.Sprint(all, &l.log)
		if strings.Contains(shown, "hunter") || strings.Contains(shown, "sesa") || !strings.Contains(shown, "refused xxxxx") || len(Message(all[0].LastErr)) > maxErrorLength+3 {
			t.Errorf("got %s", shown)
		}
	})
}

func TestNamesHaveNoCredentials(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		const url, oracle = "https://ann:hunter2@db/sesame", "scott/tiger@db:1521/orcl"
		targets := []Target{
			{Addr: url}, {Name: "at " + url, Addr: url}, {Addr: url + "2"}, {Addr: oracle}, {Name: "at " + oracle, Addr: oracle},
			{Name: "a=k", Addr: "a=k"}, {Name: "db", Addr: "db"}, {Name: "target-2"},
		}
		const rest = "at https://db target-1 target-3 at xxxxx target-4 db target-2"
		for first, want := range []string{"https://db " + rest, rest} { // Each keeps its name when another goes.
			if err := l.SetTargets(targets[first:]); err != nil {
				t.Fatal(err)
			}
			l.expect(want, 0)
		}
		if log := l.log.String(); strings.Count(log, "give this target a Name") != 3 {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestTargetsThatHangTogetherCostOnlyThemselves(t *testing.T) {
	t.Run("by the clock", func(t *testing.T) { hangTogether(t, Options[time.Time]{}) })
	t.Run("on demand", func(t *testing.T) { hangTogether(t, Options[time.Time]{OnDemand: true}) })
}

func hangTogether(t *testing.T, opts Options[time.Time]) {
	t.Helper()
	run(t, opts, func(l *lab) {
		names := numbered("t", 2000)
		l.set(names...)
		l.expect(strings.Join(names, " "), 0)
		for _, name := range names[:400] {
			l.behave(name, hang)
		}
		for range 20 {
			l.sleep(time.Second)
			for _, s := range l.Status(l.t.Context())[400:] {
				if !s.Current || time.Since(s.Succeeded) > 2*time.Second {
					t.Fatalf("got %+v", s)
				}
			}
		}
	})
}

// A session is like a connection of pgx, which must not be closed while it is in use.
type session struct{ inUse, closed, closedInUse atomic.Bool }

func (s *session) Close(ctx context.Context) error {
	s.closedInUse.Store(s.inUse.Load())
	s.closed.Store(ctx.Err() == nil)
	return nil
}

func TestConnectionIsNotClosedUnderRead(t *testing.T) {
	for cause, end := range map[string]func(*lab){
		"timeout": func(l *lab) { l.sleep(5 * time.Second) },
		"removal": func(l *lab) { l.set() },
		"stop":    func(l *lab) { l.Stop() },
	} {
		run(t, Options[time.Time]{OnDemand: true}, func(l *lab) {
			s := new(session)
			l.set("a")
			l.behave("a", func(ctx context.Context, _ *socket) error {
				_, err := KeepOpen(ctx, func() (*session, error) { return s, nil })
				s.inUse.Store(true)
				defer s.inUse.Store(false)
				<-ctx.Done()
				time.Sleep(time.Minute)
				return err
			})
			l.expect("", wait)
			end(l)
			if l.sleep(time.Hour); !s.closed.Load() || s.closedInUse.Load() {
				t.Errorf("after %s: closed %v, while in use %v", cause, s.closed.Load(), s.closedInUse.Load())
			}
		})
	}
	if _, err := KeepOpen(context.Background(), func() (int, error) { return 1, nil }); err == nil || !strings.Contains(err.Error(), "cannot close a int") {
		t.Errorf("got %v", err)
	}
}

func TestKeptPartIsReadAgainWhenOldOrAfterAFailure(t *testing.T) {
	run(t, Options[time.Time]{IdleTimeout: time.Hour}, func(l *lab) {
		var reads atomic.Int32
		part := func(ctx context.Context, _ *socket) error {
			_, err := KeepFor(ctx, "part", time.Minute, func() (int32, error) { return reads.Add(1), nil })
			return err
		}
		l.set("a")
		l.behave("a", part)
		l.expect("a", 0)
		l.sleep(150 * time.Second)
		before := reads.Load()
		l.behave("a", refuse)
		l.sleep(4 * time.Second)
		l.behave("a", part)
		l.sleep(time.Second) // A server that was down for a few seconds is back by now.
		if l.expect("a", 0); before != 3 || reads.Load() != 4 {
			t.Errorf("it was read %d times, and then %d", before, reads.Load())
		}
	})
}

func TestChangedSettingsReconnect(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		for _, step := range []struct{ value, opened int }{{1, 1}, {1, 1}, {2, 2}} {
			if err := l.SetTargets([]Target{{Name: "a", Settings: Settings{l: []int{step.value}}}}); err != nil {
				t.Fatal(err)
			}
			l.Status(l.t.Context())
			l.expectConns(1, step.opened)
		}
	})
}

func TestKeepOpenOutsideAPoll(t *testing.T) {
	run(t, Options[time.Time]{}, func(l *lab) {
		ctx, cancel := context.WithCancel(context.Background())
		if _, err := l.read(ctx, Target{}); err != nil {
			t.Error(err)
		}
		l.expectConns(1, 1)
		cancel()
		l.expectConns(0, 1)
	})
}

func TestRandomUseLeavesNothingBehind(t *testing.T) {
	behaviours := []func(context.Context, *socket) error{nil, hang, refuse, take(time.Millisecond), take(3 * time.Second)}
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		run(t, Options[time.Time]{Concurrency: 1 + rng.IntN(4), OnDemand: seed%3 == 0, IdleTimeout: 4 * time.Second}, func(l *lab) {
			names := numbered("t", 6)
			for range 100 {
				switch rng.IntN(9) {
				case 0, 1:
					l.set(names[rng.IntN(3) : 3+rng.IntN(4)]...)
				case 2, 3:
					l.behave(names[rng.IntN(6)], behaviours[rng.IntN(len(behaviours))])
				case 4, 5:
					time.Sleep(time.Duration(rng.IntN(5000)) * time.Millisecond)
				case 6:
					agent := *l.agent
					l.Stop()
					l.Start(agent)
				default:
					began := time.Now()
					for _, s := range l.Status(context.Background()) {
						if s.Current && time.Since(s.Value) > 6*time.Second || time.Since(began) > wait {
							t.Fatalf("seed %d: got %+v after %v", seed, s, time.Since(began))
						}
					}
				}
			}
		})
	}
}
