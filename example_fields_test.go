package pmda_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pmdatest"
)

// A struct declares its metrics, and a slice in it gives a table of its own.
func Example_structTags() {
	type queue struct {
		Name      string `pcp:"queue,instance"`
		Length    int    `pcp:",count" help:"messages waiting"`
		Delivered uint64 `pcp:",counter,count" help:"messages delivered"`
	}
	type broker struct {
		Version string  `pcp:",discrete" help:"the broker's release"`
		Memory  *int64  `pcp:"memory.used,bytes" help:"memory in use, if the broker says"`
		Queues  []queue `pcp:"queue" help:"the broker's queues"`
	}
	status := &pmda.Group[broker]{Prefix: "mq", Collect: func(context.Context) (broker, error) {
		return broker{Version: "4.1", Queues: []queue{{"mail", 3, 120}, {"print", 0, 7}}}, nil
	}}

	c, done := serveExample(status)
	defer done()
	fmt.Println(c.Names("mq"))
	fmt.Println(pmdatest.FetchInstances[int](c, "mq.queue.length"))
	// Output:
	// [mq.version mq.memory.used mq.queue.length mq.queue.delivered]
	// map[mail:3 print:0]
}

func ExampleRows_Append() {
	type mount struct {
		Path string `pcp:",instance"`
		Type string `pcp:",label"`
		Size uint64 `pcp:",discrete,KiB" help:"capacity"`
		Free uint64 `pcp:",KiB" help:"room left"`
	}
	mounts := &pmda.Table[mount]{
		Prefix: "fs",
		Collect: func(_ context.Context, rows *pmda.Rows[mount]) error {
			rows.Append(mount{"/", "xfs", 800, 200}, mount{"/home", "ext4", 500, 450})
			return nil
		},
		Columns: []pmda.Column[mount]{
			pmda.Col(pmda.Metric{Name: "fs.full", Help: "share in use"}, func(m mount) float64 { return float64(m.Size-m.Free) / float64(m.Size) }),
		},
	}

	c, done := serveExample(mounts)
	defer done()
	fmt.Println(pmdatest.FetchInstances[float64](c, "fs.full"), c.Labels("fs.free", "/home"))
	// Output: map[/:0.75 /home:0.1] {"agent":"example","path":"/home","type":"ext4"}
}

func ExampleKeyedMap() {
	type request struct {
		Method string
		Status int
	}
	type counts struct {
		Requests atomic.Uint64 `pcp:",counter,count" help:"requests answered"`
		Sent     atomic.Uint64 `pcp:",counter,bytes" help:"bytes in replies"`
	}
	var traffic pmda.KeyedMap[request, counts]
	source := traffic.Source("shop.http")

	row := traffic.Get(request{http.MethodGet, http.StatusOK})
	row.Requests.Add(1)
	row.Sent.Add(512)

	c, done := serveExample(source)
	defer done()
	fmt.Println(pmdatest.FetchInstances[uint64](c, "shop.http.sent"), c.Labels("shop.http.sent", "GET::200"))
	// Output: map[GET::200:512] {"agent":"example","method":"GET","status":200}
}
