package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/series"
)

// These flags stand for the differences between versions of the agent.
var (
	size  = flag.String("size", "", "the form of acme.size: u32, u64, i64, double, string or counter")
	total = flag.String("total", "", "the scale of acme.total: KiB or bytes")
	item  = flag.Int("item", 1, "the item of acme.total's id")
	disks = flag.String("disks", "", "the instances of acme.disk, each of which has the length of its name for a value")
	extra = flag.String("extra", "", "the name of one more metric")
	late  = flag.String("late", "", "the form of acme.late, which no trial run shows")
	found = flag.String("found", "", "the form of acme.tree.found, which is found at run time: gauge or counter")
)

func registerVersion(reg *pmda.Registry) (err error) {
	add := func(s pmda.Source) { err = errors.Join(err, reg.Register(s)) }
	if *size != "" {
		add(inForm("acme.size", *size))
	}
	if *late != "" && underPMCD {
		add(inForm("acme.late", *late))
	}
	if *found != "" {
		add(series.Gather(series.Options{Prefix: "acme.tree"}, func(_ context.Context, set *series.Set) error {
			if *found == "counter" {
				return set.Counter(series.Family{Name: "found"}, 2)
			}
			return set.Gauge(series.Family{Name: "found"}, 1)
		}))
	}
	if *extra != "" {
		add(inForm(*extra, "u32"))
	}
	if *total != "" {
		m, value := pmda.Metric{Name: "acme.total", Units: pcp.KiB, ID: pmda.FixedID(0, *item)}, uint64(5_000_000)
		if *total == "bytes" {
			m.Units, value = pcp.Bytes, 7
		}
		add(pmda.Func(m, func() uint64 { return value }))
	}
	if *disks != "" {
		add(&pmda.Table[int]{
			InDom: &pmda.InDom{Name: "disks"},
			Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
				for name := range strings.SplitSeq(*disks, ",") {
					rows.Add(name, len(name))
				}
				return nil
			},
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "acme.disk"}, func(n int) int { return n })},
		})
	}
	return err
}

func inForm(name, form string) pmda.Source {
	m := pmda.Metric{Name: name}
	switch form {
	case "u64":
		return pmda.Func(m, func() uint64 { return 1 << 40 })
	case "i64":
		return pmda.Func(m, func() int64 { return 1 << 41 })
	case "double":
		return pmda.Func(m, func() float64 { return 2.5 })
	case "string":
		return pmda.Func(m, func() string { return "large" })
	case "counter":
		m.Sem = pcp.Counter
	}
	return pmda.Func(m, func() uint32 { return 4_000_000_000 })
}

var underPMCD = os.Getenv("UNDER_PMCD") != ""
