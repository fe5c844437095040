package diagnose

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func newServer() *Server {
	return &Server{Timed: new(atomic.Int32), Collectors: func() []about.Collector { return []about.Collector{{Name: "queue"}} }}
}

func dial(t *testing.T, s *Server) *Conn {
	t.Helper()
	address, err := s.Open()
	pcplab.Check(t, err)
	c, err := Dial(t.Context(), address)
	pcplab.Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if !done() {
			return errors.New("waiting until " + what)
		}
		return nil
	})
}

func TestTheSocketClosesAndOpensAgain(t *testing.T) {
	s := newServer()
	first, _ := s.Open()
	if again, err := s.Open(); again != first || err != nil {
		t.Fatalf("got %s and then %s, %v", first, again, err)
	}
	s.mu.Lock()
	s.until = time.Now()
	pcplab.Check(t, s.listener.SetDeadline(s.until))
	s.mu.Unlock()
	await(t, "the socket has closed", func() bool {
		c, err := Dial(t.Context(), first)
		return err != nil || c.Close() != nil
	})
	c := dial(t, s)
	if s.Timed.Load() == 0 {
		t.Error("calls are not timed for a peer")
	}
	if got, err := c.Collectors(t.Context()); err != nil || len(got) != 1 || got[0].Name != "queue" {
		t.Errorf("got %v, %v", got, err)
	}
	await(t, "calls are no longer timed", func() bool { return s.Timed.Load() == 0 })
}

func TestBadRequests(t *testing.T) {
	s := newServer()
	if _, err := dial(t, s).Profile(t.Context(), "threads", 0); err == nil || !strings.Contains(err.Error(), `cannot give "threads"`) {
		t.Errorf("got %v", err)
	}
	for _, text := range []string{"nonsense\n", `{"kind":"` + strings.Repeat("x", 2*maxRequest)} {
		c := dial(t, s)
		_, _ = io.WriteString(c, text)
		if answer, err := c.receive(t.Context(), 0); err == nil {
			t.Errorf("%.20q got %v", text, answer)
		}
	}
}

func TestACPUProfileEndsWithItsPeer(t *testing.T) {
	s := newServer()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := dial(t, s).Profile(ctx, CPU, time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	await(t, "the profile has ended", func() bool { return s.Timed.Load() == 0 })
	if data, err := dial(t, s).Profile(t.Context(), CPU, time.Millisecond); err != nil || len(data) == 0 {
		t.Errorf("the next profile has %d bytes, and %v", len(data), err)
	}
}

func TestSamplingFollowsTheHeap(t *testing.T) {
	rateAfterGC := func() int {
		runtime.GC()
		sampling.Lock()
		defer sampling.Unlock()
		return runtime.MemProfileRate
	}
	SampleOnlyLargeHeap()
	await(t, "a small heap is not sampled", func() bool { return rateAfterGC() == 0 })
	large := make([]byte, leastHeapGoal)
	await(t, "a large heap is sampled", func() bool { return rateAfterGC() == usualRate })
	runtime.KeepAlive(large)
}
