package refresh

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func sleeper(p Policy, takes time.Duration, err error) *Job[time.Time] {
	j := &Job[time.Time]{Run: func(context.Context) (time.Time, error) {
		time.Sleep(takes)
		return time.Now(), err
	}}
	j.Reset(p)
	return j
}

func TestClientAtTheIntervalNeverGetsAResultTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := sleeper(Policy{OnDemand: true, Interval: time.Second, Wait: time.Second}, 300*time.Millisecond, nil)
		for want := range uint64(5) {
			began := time.Now()
			if first, again := j.Get(t.Context()), j.Get(t.Context()); !first.Current || first.Runs != want+1 || again != first {
				t.Errorf("got %+v and then %+v", first, again)
			}
			time.Sleep(time.Second - time.Since(began))
		}
	})
}

func TestRequestsWaitLessAfterOverruns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := sleeper(Policy{OnDemand: true, Wait: time.Second}, 2*time.Second, nil)
		for _, want := range []time.Duration{time.Second, waitAfterOverrun, waitAfterOverruns, waitAfterOverruns} {
			began := time.Now()
			j.Get(t.Context())
			if j.Get(t.Context()); time.Since(began) != want {
				t.Errorf("two requests waited %v, want %v", time.Since(began), want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestCostlyFailureRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := sleeper(Policy{OnDemand: true, Wait: time.Second}, 0, &CostlyError{errors.New("too big"), time.Minute})
		for _, want := range []uint64{1, 1, 2} {
			if s := j.Get(t.Context()); s.Failures != want || s.Current {
				t.Errorf("got %+v, want %d failures", s, want)
			}
			time.Sleep(40 * time.Second)
		}
	})
}

func TestAwaitedRunPassesThoseThatNobodyNeedsYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := Policy{OnDemand: true, Wait: time.Minute, Pool: NewPool(2, 2)}
		var last *Job[time.Time]
		for range 10 {
			last = sleeper(policy, time.Second, nil)
			last.Start(0)
			synctest.Wait()
		}
		began := time.Now()
		if s := last.Get(t.Context()); !s.Current || time.Since(began) != time.Second {
			t.Errorf("got %+v after %v", s, time.Since(began))
		}
		time.Sleep(time.Minute)
	})
}

func TestTriesEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var at []float64
		began := time.Now()
		for range (Backoff{Shortest: time.Second, Longest: 1500 * time.Millisecond}).Tries(ctx) {
			at = append(at, time.Since(began).Seconds())
		}
		if want := []float64{0, 1, 2, 3, 4, 5, 6.25, 7.75, 9.25}; !slices.Equal(at, want) {
			t.Errorf("tries at %v, want %v", at, want)
		}
	})
}
