package main

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/workload"
)

// tagWidth is the number of metrics that the structs declare. Tables of other widths use Col.
const tagWidth = 10

type numberRow struct {
	M0 uint64 `pcp:",counter,id=0.0" help:"a value that differs in every fetch"`
	M1 uint64 `pcp:",counter,id=0.1" help:"a value that differs in every fetch"`
	M2 uint64 `pcp:",counter,id=0.2" help:"a value that differs in every fetch"`
	M3 uint64 `pcp:",counter,id=0.3" help:"a value that differs in every fetch"`
	M4 uint64 `pcp:",counter,id=0.4" help:"a value that differs in every fetch"`
	M5 uint64 `pcp:",counter,id=0.5" help:"a value that differs in every fetch"`
	M6 uint64 `pcp:",counter,id=0.6" help:"a value that differs in every fetch"`
	M7 uint64 `pcp:",counter,id=0.7" help:"a value that differs in every fetch"`
	M8 uint64 `pcp:",counter,id=0.8" help:"a value that differs in every fetch"`
	M9 uint64 `pcp:",counter,id=0.9" help:"a value that differs in every fetch"`
}

type stringRow struct {
	M0 string `pcp:",id=0.0" help:"a value that differs in every fetch"`
	M1 string `pcp:",id=0.1" help:"a value that differs in every fetch"`
	M2 string `pcp:",id=0.2" help:"a value that differs in every fetch"`
	M3 string `pcp:",id=0.3" help:"a value that differs in every fetch"`
	M4 string `pcp:",id=0.4" help:"a value that differs in every fetch"`
	M5 string `pcp:",id=0.5" help:"a value that differs in every fetch"`
	M6 string `pcp:",id=0.6" help:"a value that differs in every fetch"`
	M7 string `pcp:",id=0.7" help:"a value that differs in every fetch"`
	M8 string `pcp:",id=0.8" help:"a value that differs in every fetch"`
	M9 string `pcp:",id=0.9" help:"a value that differs in every fetch"`
}

func numberTable(names []string, values []uint64) pmda.Source {
	var fetches uint64
	row := new(numberRow)
	return &pmda.Table[*numberRow]{Prefix: prefix, InDom: inDom, Collect: func(_ context.Context, rows *pmda.Rows[*numberRow]) error {
		if rows.Fetching() {
			fetches++
		}
		f := fetches
		rows.Grow(len(names))
		for i, name := range names {
			v := values[i*tagWidth:][:tagWidth]
			row.M0, row.M1, row.M2, row.M3, row.M4 = v[0]+f, v[1]+f, v[2]+f, v[3]+f, v[4]+f
			row.M5, row.M6, row.M7, row.M8, row.M9 = v[5]+f, v[6]+f, v[7]+f, v[8]+f, v[9]+f
			rows.Add(name, row)
		}
		return nil
	}}
}

func stringTable(names []string, values []uint64) pmda.Source {
	var fetches uint64
	words, row := workload.NewWords(), new(stringRow)
	return &pmda.Table[*stringRow]{Prefix: prefix, InDom: inDom, Collect: func(_ context.Context, rows *pmda.Rows[*stringRow]) error {
		if rows.Fetching() {
			fetches++
		}
		rows.Grow(len(names))
		for i, name := range names {
			word := func(m int) string { return words.For(values[i*tagWidth+m] + fetches) }
			row.M0, row.M1, row.M2, row.M3, row.M4 = word(0), word(1), word(2), word(3), word(4)
			row.M5, row.M6, row.M7, row.M8, row.M9 = word(5), word(6), word(7), word(8), word(9)
			rows.Add(name, row)
		}
		return nil
	}}
}
