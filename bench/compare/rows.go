package main

import "github.com/pmdago/pmda/bench/internal/workload"

const million = 1_000_000

func size(kind workload.Kind, metrics, instances int) workload.Spec {
	return workload.Spec{Kind: kind, Metrics: metrics, Instances: instances}
}

func plain(metrics, instances int) workload.Spec { return size(workload.Table, metrics, instances) }

var fetches = roundTrips((*session).fetch)

var shapes = []row{
	{id: "1x1", title: "1 × 1", target: 1, spec: plain(1, 1), rounds: 101, repeats: 200},
	{id: "10x10", title: "10 × 10", target: 0.75, spec: plain(10, 10), rounds: 101, repeats: 100},
	{id: "10x1k", title: "10 × 1,000", target: 0.1, spec: plain(10, 1000), rounds: 61, repeats: 10},
	{id: "10x100k", title: "10 × 100,000", target: 0.1, spec: plain(10, 100_000), rounds: 15, repeats: 1},
	{id: "profile", title: "10 × 10,000, profile of 1,000", target: 0.005, spec: plain(10, 10_000), profile: 1000, rounds: 11, repeats: 2},
}

func pipeRows() (rows []row) {
	for _, r := range shapes {
		r.id, r.measure, r.python = "fetch/"+r.id, fetches, true
		rows = append(rows, r)
	}
	return append(rows, peakMemoryRow)
}

func socketRows(over transport) (rows []row) {
	for _, r := range shapes {
		r.id, r.title = string(over)+"/"+r.id, r.title+", "+string(over)
		r.measure, r.over, r.target = fetches, over, 1
		rows = append(rows, r)
	}
	return rows
}

var peakMemoryRow = row{
	id: "memory/peak", title: "Peak memory, 10 × 100,000", target: 0.5,
	measure: peakMemory, spec: plain(10, 100_000), python: true, rounds: 1, repeats: 10,
}

var pmcdRows = []row{{
	id: "fetch/pmcd", title: "10 × 100,000, C client", target: 1.05,
	measure: throughPMCD, spec: plain(10, 100_000), rounds: 21,
}}

var unfriendlyRows = []row{{
	id: "work/churn1k", title: "10 × 1,000, shuffled, 10% churn", target: 0.25,
	measure: fetches, spec: size(workload.Churn, 10, 1000), rounds: 15, repeats: 2,
}, {
	id: "work/churn100k", title: "10 × 100,000, shuffled, 10% churn", target: 0.25,
	measure: fetches, spec: size(workload.Churn, 10, 100_000), rounds: 7, repeats: 1,
}, {
	id: "work/strings", title: "10 × 10,000 strings", target: 0.35,
	measure: fetches, spec: size(workload.Strings, 10, 10_000), rounds: 21, repeats: 2,
}, {
	id: "work/funcs", title: "10,000 singular metrics, a Func each", target: 0.4,
	measure: fetches, spec: size(workload.Funcs, 10_000, 1), rounds: 31, repeats: 10,
}, {
	id: "work/group", title: "10,000 singular metrics, one Group", target: 0.25,
	measure: fetches, spec: size(workload.Group, 10_000, 1), rounds: 31, repeats: 10,
}, {
	id: "work/list", title: "List 100,000 instances", target: 0.4,
	measure: roundTrips((*session).list), spec: plain(1, 100_000), rounds: 21, repeats: 2,
}, {
	id: "work/labels", title: "Labels of 100,000 instances", target: 0.2,
	measure: roundTrips((*session).labels), spec: size(workload.Labels, 1, 100_000), rounds: 9, repeats: 1,
}, {
	id: "ids/load", title: "Load 1,000,000 ids", target: 1,
	measure: oncePerProcess(loadIDs), spec: size(workload.Churn, 1, 1), saved: million, rounds: 3,
}, {
	id: "ids/save", title: "Save 1,000,000 ids", target: 1,
	measure: oncePerProcess(saveIDs), spec: size(workload.Churn, 1, 1), saved: million, rounds: 3,
}, {
	id: "ids/assign", title: "Assign, serve and save 1,000,000 ids", target: 1,
	measure: oncePerProcess(assignIDs), spec: size(workload.Cached, 1, million), rounds: 3,
}, {
	id: "ids/keyed", title: "Assign and serve 100,000 keyed ids", target: 1,
	measure: boundedFirstFetch, spec: size(workload.Keyed, 1, 100_000), rounds: 5,
}, {
	id: "ids/keyedfetch", title: "10 × 10,000 keyed ids, once assigned", target: 1,
	measure: fetches, spec: size(workload.Keyed, 10, 10_000), rounds: 9, repeats: 1,
}}

var scaleRows = []row{{
	id: "scale/time", title: "Time an instance, 10 × 10,000 → 10 × 1,000,000", target: 2,
	measure: timeGrowth, spec: plain(10, million), rounds: 9, repeats: 1,
}, {
	id: "scale/memory", title: "Memory an instance, 10 × 10,000 → 10 × 1,000,000", target: 2,
	measure: memoryGrowth, spec: plain(10, million), rounds: 1, repeats: 5,
}, {
	id: "scale/profile", title: "Slowest fetch of 10 × 1,000,000, profile of 10,000, against pmcd's 5 s", target: 0.4,
	measure: shareOfTimeout, spec: plain(10, million), profile: 10_000, rounds: 10,
}, {
	id: "scale/idle", title: "Idle CPU time, against one core", target: 0.0001,
	measure: idleCPU, spec: plain(10, 1000), rounds: 5, repeats: 100,
}}
