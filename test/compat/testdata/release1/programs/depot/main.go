// Depot uses every kind of source. Its flag -day changes which metrics and
// instances it has and their order, so that only saved state can keep their ids.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var (
	day  = flag.Int("day", 1, "1, 2 or 3")
	note = flag.String("note", "", "the value of depot.note")
)

var agent = pmda.Agent{Name: "depot", Domain: 470, Credentials: true, Timeout: time.Minute}

func main() { agent.Main(setup) }

func setup(_ context.Context, reg *pmda.Registry) error {
	return errors.Join(
		reg.Register(scalars()...),
		reg.Register(gates()...),
		reg.Register(tables()...),
		reg.Register(events()...),
		reg.Register(broken(), guests()),
		reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("site", "north")}),
		reg.SetClusterLabels(1, pcp.Labels{pcp.NewLabel("pinned", true)}),
	)
}

func constant[T pcp.Native](name string, value T) *pmda.Scalar[T] {
	return pmda.Func(pmda.Metric{Name: name, Help: "a constant"}, func() T { return value })
}

func scalars() []pmda.Source {
	var limit atomic.Uint32
	var visits pmda.PerClient[int]
	return []pmda.Source{
		constant("depot.type.int32", int32(-1)), constant("depot.type.int", -1<<40), constant("depot.type.uint64", uint64(1<<64-1)),
		constant("depot.type.float32", float32(0.5)), constant("depot.type.bool", true), constant("depot.type.bytes", []byte("\x01ab")),
		constant("depot.type.duration", time.Second), constant("depot.note", *note),
		pmda.Func(pmda.Metric{
			Name: "depot.limit", Aliases: []string{"depot.ceiling"}, ID: pmda.FixedID(1, 2), Sem: pcp.Discrete, Units: pcp.KiB.Per(pcp.Seconds),
			Help: "the limit\nIt may be up to 64.", Labels: pcp.Labels{pcp.NewLabel("max", 64)},
		}, limit.Load).CheckStore(func(_ context.Context, v uint32) error {
			if v > 64 {
				return errors.New("too high")
			}
			return nil
		}).OnStore(func(_ context.Context, v uint32) error { limit.Store(v); return nil }),
		pmda.Func(pmda.Metric{Name: "depot.secret", Help: "for user 7", Allow: func(c *pmda.Client) bool {
			uid, known := c.UserID()
			return known && uid == 7
		}}, func() string { return "open" }),
		&pmda.Group[int]{
			Collect: func(ctx context.Context) (int, error) { n := visits.Get(ctx); *n++; return *n, nil },
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "depot.visits", Help: "this client's fetches"}, func(n int) int { return n })},
		},
	}
}

// gates are two pairs of names with one hash each. 11152 comes a day before 10159, and
// 10158 is retired before 11153 comes.
func gates() (sources []pmda.Source) {
	for _, n := range [][]int{{11152, 10158}, {10159, 11152}, {10159, 11152, 11153}}[*day-1] {
		sources = append(sources, constant(fmt.Sprint("depot.gate", n), n))
	}
	return sources
}

func broken() pmda.Source {
	return &pmda.Group[int]{
		Collect: func(context.Context) (int, error) { return 0, fmt.Errorf("no sensor: %w", syscall.ENODEV) },
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "depot.broken", Help: "always fails"}, func(n int) int { return n })},
	}
}

func guests() pmda.Source {
	guest := constant("depot.guest.found", 1.5)
	registered := false
	return &pmda.Tree{Prefix: "depot.guest", Refresh: func(_ context.Context, reg *pmda.Registry) error {
		if registered {
			return nil
		}
		registered = true
		return reg.Register(guest)
	}}
}

var bins = [][]string{
	{"gone", "eu west", "eu east", "eu", "", "two\nlines", "[x]", "größe"},
	{"eu east", "eu", "second"},
	{"third", "late", "größe", "[x]", "two\nlines", "", "eu", "eu east", "eu west", "second"},
}

func tables() []pmda.Source {
	var added atomic.Value
	added.Store("")
	var sold pmda.Map[atomic.Uint64]
	sold.Get([]string{"tea", "soup", "soup"}[*day-1]).Add(3)
	size := func(name string) pmda.Column[string] {
		return pmda.Col(pmda.Metric{Name: name, Help: "bytes in the name", Units: pcp.Bytes}, func(s string) int { return len(s) })
	}
	return []pmda.Source{
		// With these two, a bin can be added just before a kill, and so be only in the journal.
		constant("depot.add", "").OnStore(func(_ context.Context, name string) error { added.Store(name); return nil }),
		constant("depot.kill", 0).OnStore(func(context.Context, int) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) }),
		&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "bin", Help: "bins", Expire: -1, Labels: pcp.Labels{pcp.NewLabel("kind", "bin")}},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				for _, name := range append(strings.Fields(added.Load().(string)), bins[*day-1]...) {
					rows.Add(name, name)
				}
				return nil
			},
			Labels: func(s string) pcp.Labels {
				return pcp.Labels{pcp.NewLabel("name", s), pcp.NewLabel("size", len(s)).Optional()}
			},
			Columns: []pmda.Column[string]{
				size("depot.bin.size"),
				pmda.Col(pmda.Metric{Name: "depot.bin.region", Help: "only for some"}, strings.ToUpper).When(func(s string) bool { return strings.HasPrefix(s, "eu ") }),
			},
		},
		&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "van", Serial: pmda.FixedSerial(1), Expire: -1},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				// Each name keeps the id of its first key.
				rows.AddKeyed(fmt.Sprint("plate", *day), "red", "red")
				rows.AddKeyed("", "blue", "blue")
				return nil
			},
			Columns: []pmda.Column[string]{size("depot.van.size")},
		},
		&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "worker", Numbered: true},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				rows.AddID(900, "sh", "sh")
				rows.AddID(17, "sh", "bash")
				return nil
			},
			Columns: []pmda.Column[string]{size("depot.worker.size")},
		},
		sold.Table(&pmda.InDom{Name: "item", Expire: -1, Seed: []pcp.Instance{{ID: 40, Name: "tea"}}},
			pmda.Col(pmda.Metric{Name: "depot.sold", Help: "items sold", Sem: pcp.Counter, Units: pcp.Count}, (*atomic.Uint64).Load)),
	}
}

func events() []pmda.Source {
	queue := &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "depot.event.records", Help: "deliveries"},
		Params: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "depot.event.item", Help: "what came"}, func(s string) string { return s })},
		Filter: func(_ context.Context, spec string) (func(string) bool, error) {
			return func(s string) bool { return strings.HasPrefix(s, spec) }, nil
		},
	}
	return []pmda.Source{queue, constant("depot.event.send", "").OnStore(func(_ context.Context, s string) error {
		queue.Add(time.Unix(900000000, 1234567), s)
		return nil
	})}
}
