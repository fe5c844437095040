package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// The budget depends on how long calls take. So these tests check rules that hold at any
// speed, and go on until they have seen the budget at work.

// serveCrowd returns eight clients of h, and a pmlogger that must outlast the test.
func serveCrowd(t *testing.T, h pmda.Handler) (crowd []*client, logger *pcplab.Logger) {
	t.Helper()
	pcplab.SkipSecondRun(t)
	first, _ := serveRecordable(t, h)
	for range 8 {
		crowd = append(crowd, newClient(t, first.daemon))
	}
	return crowd, first.daemon.Record(t, "faulty.pid")
}

// together has each client of a crowd ask at the same moment, and returns how many were told to try again.
func together(t *testing.T, crowd []*client, ask func(i int, c *client) error) (refused int) {
	t.Helper()
	var asking sync.WaitGroup
	errs := make([]error, len(crowd))
	for i, c := range crowd {
		asking.Go(func() { errs[i] = ask(i, c) })
	}
	asking.Wait()
	for _, err := range errs {
		if errors.Is(err, pcp.ErrAgain) {
			refused++
		} else {
			pcplab.Check(t, err)
		}
	}
	return refused
}

func (c *client) value(ctx context.Context, desc pcp.Desc) (int64, error) {
	samples, err := c.Samples(ctx, desc)
	if err != nil {
		return 0, err
	}
	n, _ := pcp.As[int64](samples[0].Value)
	return n, nil
}

func slowGroup(read func(context.Context) int64) pmda.Source {
	return &pmda.Group[int64]{
		Collect: func(ctx context.Context) (int64, error) { return read(ctx), nil },
		Columns: []pmda.Column[int64]{pmda.Col(pmda.Metric{Name: "faulty.slow"}, func(n int64) int64 { return n })},
	}
}

func TestSharedReadingIsNeverOlderThanAClientsOwn(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	var personal atomic.Bool
	crowd, logger := serveCrowd(t, newRegistry(t, slowGroup(func(ctx context.Context) int64 {
		if time.Sleep(550 * time.Millisecond); personal.Load() {
			pmda.ClientFrom(ctx) // Such a call leaves the last reading in place.
		}
		return calls.Add(1)
	})))
	desc, had := crowd[0].desc(t, "faulty.slow"), map[*client]int64{}
	fetch := func(c *client) int64 {
		n, err := c.value(t.Context(), desc)
		if errors.Is(err, pcp.ErrAgain) {
			return had[c]
		}
		if pcplab.Check(t, err); n < had[c] {
			t.Errorf("a client got %d after %d", n, had[c])
		}
		had[c] = n
		return n
	}
	logger.Eventually(t, func() error {
		if first, second := fetch(crowd[0]), fetch(crowd[1]); first == 0 || first != second {
			return fmt.Errorf("the readings %d and %d were not shared", first, second)
		}
		return nil
	})
	personal.Store(true)
	shared := had[crowd[1]]
	logger.Eventually(t, func() error {
		if fetch(crowd[1]) == shared {
			return errors.New("the client has had no call of its own")
		}
		return nil
	})
	fetch(crowd[1])
	logger.Finish(t)
}

func TestPersonalCallsAreRationedAndNeverShared(t *testing.T) {
	t.Parallel()
	crowd, logger := serveCrowd(t, newRegistry(t, slowGroup(func(ctx context.Context) int64 {
		time.Sleep(300 * time.Millisecond)
		return int64(pmda.ClientFrom(ctx).ID())
	})))
	desc := crowd[0].desc(t, "faulty.slow")
	var givenTo sync.Map
	var served, refused int
	logger.Eventually(t, func() error {
		refused += together(t, crowd, func(i int, c *client) error {
			id, err := c.value(t.Context(), desc)
			if err != nil {
				return err
			}
			if other, _ := givenTo.LoadOrStore(id, i); other != i {
				return fmt.Errorf("clients %d and %d both got %d", i, other, id)
			}
			return nil
		})
		served = 0
		for range givenTo.Range {
			served++
		}
		if served < len(crowd) || refused == 0 {
			return fmt.Errorf("%d clients have had a value, and %d fetches were refused", served, refused)
		}
		return nil
	})
	logger.Finish(t)
}

func TestStoresBeyondTheBudgetAreRefusedBeforeTheyBegin(t *testing.T) {
	t.Parallel()
	var begun, confirmed atomic.Int64
	knob := pmda.Func(pmda.Metric{Name: "faulty.knob"}, begun.Load).OnStore(func(context.Context, int64) error {
		begun.Add(1)
		time.Sleep(400 * time.Millisecond)
		return nil
	})
	crowd, logger := serveCrowd(t, newRegistry(t, knob))
	sample := pcp.Sample{PMID: crowd[0].desc(t, "faulty.knob").PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf(int64(1))}
	logger.Eventually(t, func() error {
		begun.Store(0)
		confirmed.Store(0)
		refused := together(t, crowd, func(_ int, c *client) error {
			err := c.Store(t.Context(), sample)
			if err == nil {
				confirmed.Add(1)
			}
			return err
		})
		// A stalled machine can also make a store miss its deadline.
		if refused == 0 || confirmed.Load() == 0 || begun.Load() != confirmed.Load() {
			return fmt.Errorf("%d stores began, %d were confirmed and %d refused", begun.Load(), confirmed.Load(), refused)
		}
		return nil
	})
	logger.Finish(t)
}

// A slowHelper takes its time over the help of one metric.
type slowHelper struct {
	*pmda.Registry
	slow  pcp.PMID
	calls atomic.Int64
}

func (h *slowHelper) Help(_ context.Context, s pcp.Subject) (string, error) {
	if s.PMID == h.slow {
		h.calls.Add(1)
		time.Sleep(300 * time.Millisecond)
	}
	return "some help", nil
}

func TestSlowMetadataIsRepeatedAndNeverRefused(t *testing.T) {
	t.Parallel()
	h := &slowHelper{Registry: newRegistry(t), slow: pcp.NewPMID(domain, 1, 1)}
	crowd, logger := serveCrowd(t, h)
	logger.Eventually(t, func() error {
		h.calls.Store(0)
		refused := together(t, crowd, func(_ int, c *client) error {
			help, _, err := c.Help(t.Context(), pcp.Subject{Level: pcp.LevelMetric, PMID: h.slow})
			if err == nil && help != "some help" {
				return fmt.Errorf("the help is %q", help)
			}
			return err
		})
		if refused > 0 || h.calls.Load() == int64(len(crowd)) {
			return fmt.Errorf("%d questions made %d calls, and %d were refused", len(crowd), h.calls.Load(), refused)
		}
		return nil
	})
	logger.Finish(t)
}
