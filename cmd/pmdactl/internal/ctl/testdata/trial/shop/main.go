// Shop is an agent with one of everything, for the tests of run and check.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var (
	delay = flag.Duration("delay", 0, "take this long to start")
	fail  = flag.Bool("fail", false, "fail to start")
	kilos = flag.Bool("kilos", false, "change the units of shop.sold")
	twice = flag.Bool("twice", false, "add a row twice")
	_     = flag.String("ledger", pmda.Config("PCP_VAR_DIR")+"/shop", "a default that depends on the host")
	_     = flag.String("dsn", "shop:"+os.Getenv("SHOP_PASSWORD")+"@localhost", "a default that holds a secret")
)

func main() {
	// The commands must override where this agent listens and logs.
	agent := pmda.Agent{
		Name: "shop", Domain: 471, Credentials: true, Timeout: time.Minute,
		IO: pmda.Unix, Addr: "/nonexistent/shop.socket", LogFile: "/nonexistent/shop.log",
	}
	flag.BoolVar(&agent.StartsNotReady, "announce", false, "announce readiness")
	agent.Main(setup)
}

func setup(_ context.Context, reg *pmda.Registry) error {
	time.Sleep(*delay)
	if *fail {
		fmt.Fprintln(os.Stderr, "\x1b[2Jthe till is locked")
		return errors.New("no key")
	}
	units := pcp.Count
	if *kilos {
		units = pcp.KiB
	}
	var sold uint64
	stock := map[string]int{"apples": 3, "figs\x1b[31m": 5}
	sales := &pmda.Queue[uint64]{
		Metric: pmda.Metric{Name: "shop.sales", Help: "each sale"},
		Params: []pmda.Column[uint64]{pmda.Col(pmda.Metric{Name: "shop.receipt", Help: "its number"}, func(n uint64) uint64 { return n })},
	}
	return reg.Register(
		pmda.Func(pmda.Metric{Name: "shop.sold", Help: "things sold", Sem: pcp.Counter, Units: units}, func() uint64 {
			sold++
			sales.Add(time.Now(), sold)
			return sold
		}),
		sales,
		&pmda.Group[int]{
			Collect: func(ctx context.Context) (int, error) {
				uid, _ := pmda.ClientFrom(ctx).UserID()
				return uid, nil
			},
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "shop.customer"}, func(uid int) int { return uid })},
		},
		&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "shop.shelf"},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				for name := range stock {
					rows.Add(name, name)
				}
				if *twice {
					rows.Add("apples", "apples")
				}
				return nil
			},
			Labels: func(name string) pcp.Labels { return pcp.Labels{pcp.NewLabel("local", name == "apples")} },
			Columns: []pmda.Column[string]{
				pmda.Col(pmda.Metric{Name: "shop.stock", Help: "crates in store", Units: pcp.Count}, func(name string) int { return stock[name] }).
					OnStore(func(_ context.Context, item pcp.Instance, n int) error { stock[item.Name] = n; return nil }),
			},
		},
	)
}
