package pmdatest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func Example() {
	t, done := newExampleT() // in a test, use its *testing.T
	defer done()

	agent := pmda.Agent{Name: "pool", Domain: 480}
	srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(pmda.Func(pmda.Metric{Name: "pool.workers", Help: "workers running"}, func() int { return 4 }))
	})

	fmt.Println(pmdatest.Fetch[int](srv.Client(), "pool.workers"))
	srv.Check()
	// Output: 4
}

func ExampleStoreInstance() {
	t, done := newExampleT()
	defer done()

	limits := map[string]uint32{"mail": 2, "print": 1}
	setLimit := func(ctx context.Context, queue pcp.Instance, limit uint32) error {
		if uid, known := pmda.ClientFrom(ctx).UserID(); !known || uid != 0 {
			return pcp.ErrPermission
		}
		limits[queue.Name] = limit
		return nil
	}
	agent := pmda.Agent{Name: "jobs", Domain: 481, Credentials: true}
	srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(&pmda.Table[uint32]{
			InDom: &pmda.InDom{Name: "jobs.queue"},
			Collect: func(_ context.Context, rows *pmda.Rows[uint32]) error {
				for _, queue := range slices.Sorted(maps.Keys(limits)) {
					rows.Add(queue, limits[queue])
				}
				return nil
			},
			Columns: []pmda.Column[uint32]{
				pmda.Col(pmda.Metric{Name: "jobs.limit"}, func(limit uint32) uint32 { return limit }).OnStore(setLimit),
			},
		})
	})

	anonymous, root := srv.Client(), srv.Client(pmdatest.User(0, 0))
	fmt.Println(errors.Is(pmdatest.StoreInstance(anonymous, "jobs.limit", "mail", uint32(9)), pcp.ErrPermission))
	fmt.Println(pmdatest.StoreInstance(root, "jobs.limit", "mail", uint32(8)))
	fmt.Println(pmdatest.FetchInstances[uint32](anonymous, "jobs.limit"))
	// Output:
	// true
	// <nil>
	// map[mail:8 print:1]
}

func ExampleClient_Events() {
	t, done := newExampleT()
	defer done()

	lines := &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "tail.records"},
		Params: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "tail.line"}, func(line string) string { return line })},
	}
	var reg pmda.Registry
	if err := reg.Register(lines); err != nil {
		t.Fatalf("%v", err)
	}
	c := pmdatest.StartHandler(t, pmda.Agent{Name: "tail", Domain: 482}, &reg).Client()

	c.Events("tail.records") // subscribes
	lines.Add(time.Now(), "disk full")
	for _, event := range c.Events("tail.records") {
		fmt.Println(event.Params["tail.line"])
	}
	// Output: disk full
}
