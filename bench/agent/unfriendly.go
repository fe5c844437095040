package main

import (
	"context"
	"math/rand/v2"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/workload"
)

func churn(spec workload.Spec) pmda.Source {
	type instance struct {
		name   string
		number int
	}
	live := make([]instance, spec.Instances)
	for i := range live {
		live[i] = instance{workload.Name(i), i}
	}
	var fetches int
	advance := func() {
		fetches++
		oldest := spec.Oldest(fetches)
		for i, old := range live {
			if old.number < oldest {
				live[i] = instance{workload.Name(old.number + len(live)), old.number + len(live)}
			}
		}
		rand.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
	}
	return &pmda.Table[int]{
		InDom:   inDom,
		Columns: offsets(spec),
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			if rows.Fetching() {
				advance()
			}
			for _, inst := range live {
				rows.Add(inst.name, inst.number*spec.Metrics+fetches)
			}
			return nil
		},
	}
}

func keyed(spec workload.Spec) pmda.Source {
	names := instanceNames(spec)
	var fetches int
	return &pmda.Table[int]{
		InDom:   inDom,
		Columns: offsets(spec),
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			if rows.Fetching() {
				fetches++
			}
			for i, name := range names {
				rows.AddKeyed(name, name, i*spec.Metrics+fetches)
			}
			return nil
		},
	}
}

func group(spec workload.Spec) pmda.Source {
	var fetches int
	return &pmda.Group[int]{
		Columns: offsets(spec),
		Collect: func(context.Context) (int, error) {
			fetches++
			return fetches, nil
		},
	}
}

// funcs has each metric count the fetches for itself, as sources run in no fixed order.
func funcs(spec workload.Spec) []pmda.Source {
	sources := make([]pmda.Source, spec.Metrics)
	for m := range sources {
		value := uint64(m)
		sources[m] = pmda.Func(metric(m), func() uint64 {
			value++
			return value
		})
	}
	return sources
}

// offsets returns the columns for rows that hold the value of metric 0.
func offsets(spec workload.Spec) []pmda.Column[int] {
	columns := make([]pmda.Column[int], spec.Metrics)
	for m := range columns {
		columns[m] = pmda.Col(metric(m), func(first int) uint64 { return uint64(first + m) })
	}
	return columns
}
