package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// hubDeadline is the hub's default limit for a request.
const hubDeadline = 2 * time.Second

// crowd is 500 services of 100 metrics each.
var crowd = size(workload.Funcs, 100, 500)

var hubSection = section{title: "Through the hub", columns: []string{"Hub", "Direct"}, ratio: "Ratio", rows: []row{{
	id: "hub/1x1", title: "1 × 1, C client", target: 1.75,
	measure: throughHub, spec: plain(1, 1), rounds: 2001,
}, {
	id: "hub/10x1k", title: "10 × 1,000, C client", target: 1.25,
	measure: throughHub, spec: plain(10, 1000), rounds: 501,
}, {
	id: "hub/10x100k", title: "10 × 100,000, C client", target: 1.25,
	measure: throughHub, spec: plain(10, 100_000), rounds: 21,
}, {
	id: "hub/crowd/fetch", title: "500 services of 100 metrics: a fetch of 10,000, against the hub's 2 s", target: 0.1,
	measure: crowdFetch, spec: crowd, rounds: 21,
}, {
	id: "hub/crowd/memory", title: "500 services of 100 metrics: the hub's peak memory", maxBytes: 150e6,
	measure: crowdMemory, spec: crowd, rounds: 21,
}, {
	id: "hub/crowd/idle", title: "500 services of 100 metrics: the hub's idle CPU time, against one core", target: 0.0001,
	measure: crowdIdle, spec: crowd, rounds: 5,
}}}

// A benchHub is a pmcd whose one agent is a hub.
type benchHub struct {
	*pcplab.PMCD
	pid      int
	services []*pcplab.Process
}

func (l *lab) startHub(spec workload.Spec, args ...string) benchHub {
	tree := l.newTree(spec)
	config := hublab.Config(l, tree, append(args, l.hubArgs...)...)
	config.Self, config.Options = false, patient // as for the agent that it is compared with
	h := benchHub{PMCD: tree.Start(l, config)}
	await(func() { h.pid = must(hublab.PID(tree)) })
	return h
}

// startServices starts a hub and a service of spec for each name, and waits until all are served.
func (l *lab) startServices(spec workload.Spec, names ...string) benchHub {
	h := l.startHub(spec)
	client := l.dial(h.PMCD)
	for _, name := range names {
		cmd := l.command(h.Tree, l.goAgent.argv...)
		cmd.Env = append(cmd.Env, "BENCH_PUBLISH="+name)
		h.services = append(h.services, must(h.Launch(cmd)))
	}
	for _, name := range names {
		await(func() { must(client.Lookup(l.ctx, "hub."+name+".m0")) })
	}
	return h
}

// throughHub compares pmFetch of one registry, as a service and as an agent of its own.
func throughHub(l *lab, r row) result {
	hub, direct := l.startServices(r.spec, "bench"), l.startPMCD(l.goAgent, r.spec)
	return compare(r, warmUp(l.startClient(hub.PMCD, r.spec, 1, "hub.bench")), warmUp(l.startClient(direct, r.spec, 1)))
}

// fetchFromCrowd starts a service for each of the row's instances. It returns the
// hub's id, and the median time to fetch a fifth of every one's metrics.
func (l *lab) fetchFromCrowd(r row) (hub int, took time.Duration) {
	var names []string
	for i := range r.spec.Instances {
		names = append(names, "s"+strconv.Itoa(i))
	}
	h := l.startServices(size(workload.Funcs, r.spec.Metrics, 1), names...)
	client := l.dial(h.PMCD)
	var ids []pcp.PMID
	for _, name := range names {
		for m := range max(1, r.spec.Metrics/5) {
			ids = append(ids, must(client.Lookup(l.ctx, fmt.Sprintf("hub.%s.m%d", name, m))))
		}
	}
	return h.pid, runTurns(r.rounds, l.fetchTimer(client, ids, 1))
}

func crowdFetch(l *lab, r row) result {
	_, took := l.fetchFromCrowd(r)
	return result{Cells: cells{formatSeconds(took.Seconds())}, Ratio: took.Seconds() / hubDeadline.Seconds()}
}

func crowdMemory(l *lab, r row) result {
	hub, _ := l.fetchFromCrowd(r)
	return bytesResult(peakBytes(hub))
}

func crowdIdle(l *lab, r row) result {
	hub, _ := l.fetchFromCrowd(r)
	window := time.Duration(r.rounds) * l.pacedInterval
	time.Sleep(3 * window) // for the saves that the start left behind, which wait for the disk and then rest
	return watchIdle(window, hub)
}
