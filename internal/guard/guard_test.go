package guard

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

// These tests run on synctest's clock, so their durations are exact.

const timeout = 32 * time.Second

func newPolicy() *Policy {
	return &Policy{Timeout: timeout, Log: ratelog.New(slog.New(slog.DiscardHandler)), Totals: new(Totals), Scrub: strings.Clone}
}

func sleeper(d time.Duration) Func {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestSlowCallsCostOneTimeoutBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Batch
		began := time.Now()
		b.Reset(t.Context(), newPolicy(), Fetch, began, began.Add(timeout))
		durations := []time.Duration{time.Hour, time.Hour, timeout / 2, timeout / 2, 0}
		for _, d := range durations {
			b.Add(New("", new(Lock)), sleeper(d))
		}
		if late := b.Run(); !late || time.Since(began) != timeout || b.Reusable() {
			t.Errorf("late = %v after %v, reusable = %v", late, time.Since(began), b.Reusable())
		}
		for i, d := range durations {
			if errors.Is(b.Err(i), ErrLate) != (d > timeout) {
				t.Errorf("a call of %v gave %v", d, b.Err(i))
			}
		}
		time.Sleep(2 * time.Hour)
	})
}

func TestLateGuardIsOnProbationUntilACallEndsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, g := newPolicy(), New("", new(Lock))
		for i, step := range []struct {
			purpose           Purpose
			takes, waits, gap time.Duration
		}{
			{Fetch, 2 * timeout, timeout, 0},
			{Fetch, time.Hour, 0, 2 * timeout},               // the first is still running
			{Fetch, 2 * timeout, timeout / 32, 2 * timeout},  // on probation, and fails it
			{Store, timeout / 2, timeout / 2, 0},             // other purposes are not
			{Fetch, timeout / 2, timeout / 32, timeout},      // passes, unseen
			{Fetch, timeout / 2, timeout / 2, 2 * time.Hour}, // so is waited for again
		} {
			began := time.Now()
			err := policy.Do(t.Context(), g, step.purpose, began.Add(timeout), sleeper(step.takes))
			if waited := time.Since(began); waited != step.waits || (err == nil) != (step.takes == step.waits) {
				t.Errorf("step %d: %v after %v, want a wait of %v", i, err, waited, step.waits)
			}
			time.Sleep(step.gap)
		}
	})
}

func TestWatchdog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		takeovers := make(chan time.Time, 10)
		w := NewWatchdog(time.Second, false, func(int) { takeovers <- time.Now() })
		for range 10 {
			ticket := w.Begin(0, time.Now())
			time.Sleep(700 * time.Millisecond)
			if !w.End(ticket) {
				t.Fatal("short work was taken over")
			}
		}
		time.Sleep(time.Hour)
		began := time.Now()
		slow := w.Begin(0, began)
		if after := (<-takeovers).Sub(began); after != time.Second {
			t.Errorf("taken over after %v", after)
		}
		next := w.Begin(0, time.Now())
		if w.End(slow) || !w.End(next) || len(takeovers) > 0 {
			t.Error("the replaced goroutine and its successor were confused")
		}
	})
}
