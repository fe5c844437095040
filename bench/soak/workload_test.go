package soak

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

const (
	liveRows       = 50
	stepsPerClient = 20

	// An instance keeps its id, and so some memory, until it has been gone
	// this long. The default of a day would outlast the run.
	expiry = time.Second
)

// A workload is an agent's metrics, and the clients that make them change.
type workload struct {
	registry  pmda.Registry
	instances atomic.Int64 // made so far; the last liveRows of them exist
	steps     pmda.Map[atomic.Uint64]
	seen      pmda.PerClient[[64]uint64]
	events    pmda.Queue[int64]
}

func newWorkload() (*workload, error) {
	w := new(workload)
	w.instances.Store(liveRows)
	same := func(n int64) int64 { return n }
	w.events.Metric = pmda.Metric{Name: "soak.events"}
	w.events.Params = []pmda.Column[int64]{pmda.Col(pmda.Metric{Name: "soak.event_number"}, same)}
	return w, w.registry.Register(
		&pmda.Table[int64]{
			InDom:   &pmda.InDom{Name: "soak.row", Expire: expiry},
			Collect: w.collect,
			Labels:  func(n int64) pcp.Labels { return pcp.Labels{pcp.NewLabel("number", n)} },
			Columns: []pmda.Column[int64]{pmda.Col(pmda.Metric{Name: "soak.number"}, same)},
		},
		w.steps.Table(&pmda.InDom{Name: "soak.client", Expire: expiry},
			pmda.Col(pmda.Metric{Name: "soak.steps"}, (*atomic.Uint64).Load)),
		&pmda.Group[uint64]{
			Collect: func(ctx context.Context) (uint64, error) {
				fetches := &w.seen.Get(ctx)[0]
				*fetches++
				return *fetches, nil
			},
			Columns: []pmda.Column[uint64]{pmda.Col(pmda.Metric{Name: "soak.fetches"}, func(n uint64) uint64 { return n }).
				OnStore(func(context.Context, pcp.Instance, uint64) error { return nil })},
		},
		&w.events)
}

func (w *workload) collect(_ context.Context, rows *pmda.Rows[int64]) error {
	end := w.instances.Load()
	for n := end - liveRows; n < end; n++ {
		rows.Add(strconv.FormatInt(n, 10), n)
	}
	return nil
}

// runClient plays one client from start to end, during which there is one more
// metric. It returns the number of requests that the client sent.
func (w *workload) runClient(ctx context.Context, socket string) (requests int, err error) {
	temporary := pmda.Func(pmda.Metric{Name: "soak.temporary"}, w.instances.Load)
	if err := w.registry.Register(temporary); err != nil {
		return 0, err
	}
	defer w.registry.Unregister(temporary)
	name := fmt.Sprint("client", w.instances.Add(1))
	defer w.steps.Delete(name)

	c, err := pmcd.Dial(ctx, "unix", socket, pmcd.Options{Trace: func(sent bool, p pdu.PDU) {
		if sent && p.Type() != pdu.TypeProfile && p.Type() != pdu.TypeCreds {
			requests++
		}
	}})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	var descs []pcp.Desc
	var ids []pcp.PMID
	for _, name := range []string{"soak.number", "soak.fetches", "soak.steps", "soak.events", "soak.temporary"} {
		desc, err := c.Metric(ctx, name)
		if err != nil {
			return requests, fmt.Errorf("%s: %w", name, err)
		}
		descs, ids = append(descs, desc), append(ids, desc.PMID)
	}
	for range stepsPerClient {
		w.steps.Get(name).Add(1)
		w.events.Add(time.Now(), w.instances.Load())
		if err := fetch(ctx, c, ids); err != nil {
			return requests, err
		}
	}
	_, instancesErr := c.Instances(ctx, descs[0].InDom)
	_, labelsErr := c.Labels(ctx, pcp.Subject{Level: pcp.LevelInstances, InDom: descs[0].InDom})
	_, namesErr := c.Traverse(ctx, "soak")
	storeErr := c.Store(ctx, pcp.Sample{PMID: ids[1], Instance: pcp.NoInstance, Value: pcp.ValueOf(uint64(1))})
	return requests, errors.Join(instancesErr, labelsErr, namesErr, storeErr)
}

func fetch(ctx context.Context, c *pmcd.Client, ids []pcp.PMID) error {
	result, err := c.Fetch(ctx, ids...)
	if err != nil {
		return err
	}
	for _, v := range result.Vectors {
		if v.Code < 0 {
			return fmt.Errorf("fetch %v: %w", v.PMID, v.Code)
		}
	}
	if n := len(result.Vectors[0].Instances); n != liveRows {
		return fmt.Errorf("fetched %d rows of %d", n, liveRows)
	}
	return nil
}
