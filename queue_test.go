package pmda_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func (r *rig) events(name string) []pcp.Event {
	r.Helper()
	samples, err := r.Samples(r.Context(), r.desc(name))
	must(r, err)
	return samples[0].Value.Events()
}

// However clients lag, what each one reads and is told it missed adds up to
// every event, in order.
func TestEachClientAccountsForEachEvent(t *testing.T) {
	queue := &pmda.Queue[int]{
		Metric: pmda.Metric{Name: "t.events"}, MaxBytes: 1000, HighRes: true,
		Params: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "t.number"}, itself[int])},
	}
	r := serve(t, registry(t, queue))
	clients := []*rig{r, r.as(r.peer.NewClient(nil)), r.as(r.peer.NewClient(nil))}
	for _, c := range clients {
		equal(t, len(c.events("t.events")), 0)
	}
	random, added, missed, next := rand.New(rand.NewPCG(5, 6)), 0, 0, make([]int, len(clients))
	param := r.desc("t.number").PMID
	for range 200 {
		for range random.IntN(15) {
			queue.Add(time.Unix(1, int64(added)), added)
			added++
		}
		i := random.IntN(len(clients))
		for _, e := range clients[i].events("t.events") {
			if e.Missed == 0 {
				equal(t, fmt.Sprint(e.Params, e.Time.Nanosecond()), fmt.Sprintf("[{%v %d}] %[2]d", param, next[i]))
			}
			next[i], missed = next[i]+max(e.Missed, 1), missed+e.Missed
		}
		equal(t, next[i], added)
	}
	if stats := queue.Stats(); missed == 0 || stats.HeldBytes > 1000 || stats.Clients != 3 || stats.Added != uint64(added) {
		t.Errorf("%d missed, with %+v", missed, stats)
	}
	clients[1].Close()
	eventually(t, "the client to leave", func() bool { r.fetch("t.number"); return queue.Stats().Clients == 2 })
}

func TestQueueFilter(t *testing.T) {
	queue := &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "t.events"}, MaxBytes: 200,
		Params: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "t.line"}, itself[string])},
		Filter: func(_ context.Context, spec string) (func(string) bool, error) {
			if spec == "(" {
				return nil, errors.New("unbalanced")
			}
			return func(line string) bool { return strings.Contains(line, spec) }, nil
		},
	}
	r := serve(t, registry(t, queue))
	filter := func(spec string) error {
		return r.Store(t.Context(), pcp.Sample{PMID: r.desc("t.events").PMID, Instance: -1, Value: pcp.ValueOf(spec)})
	}
	isError(t, filter("("), pcp.ErrBadStore)
	must(t, filter("err"))
	for _, line := range []string{"fine", "an error", strings.Repeat("err", 100)} {
		queue.Add(time.Now(), line)
	}
	events := r.events("t.events")
	if len(events) != 2 || events[0].Params[0].Value.String() != "an error" || events[1].Missed != 1 {
		t.Errorf("got %v", events)
	}
}

func TestEventsWaitUntilAReplyHoldsThem(t *testing.T) {
	queue := &pmda.Queue[int]{Metric: pmda.Metric{Name: "t.events"}}
	reg := registry(t, queue)
	var discard atomic.Bool
	r := serve(t, meddler{reg, func(v *pmda.Values) {
		if discard.Load() {
			v.Fail(pcp.ErrValue)
		}
	}})
	r.events("t.events")
	queue.Add(time.Now(), 1)
	discard.Store(true)
	r.expect("PM_ERR_VALUE", "t.events")
	discard.Store(false)
	reg.Unregister(queue)
	must(t, reg.Register(queue))
	equal(t, len(r.events("t.events")), 1)
	equal(t, len(r.events("t.events")), 0)
	equal(t, queue.Stats(), pmda.QueueStats{Added: 1, AddedBytes: 24, HeldBytes: 24, Clients: 1})
}
