package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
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

// A benchHub is a pmcd whose one agent is a hub, with a client of that pmcd.
type benchHub struct {
	*pcplab.PMCD
	asker    *pmcd.Client
	pid      int
	services []*pcplab.Process
}

// startHub also starts a service of spec for each name, and waits until all are served.
func (l *lab) startHub(spec workload.Spec, names ...string) (h benchHub, err error) {
	tree, err := l.newTree(spec)
	if err != nil {
		return h, err
	}
	config, err := hublab.Config(tree)
	if err != nil {
		return h, err
	}
	config.Self = false // as for the agent that it is compared with
	if h.PMCD, err = tree.StartPMCD(config); err != nil {
		return h, err
	}
	if h.asker, err = pmcd.Dial(l.ctx, "unix", h.Socket(), pmcd.Options{}); err != nil {
		return h, err
	}
	l.onCleanup(func() error { h.asker.Close(); return nil })
	for _, name := range names {
		cmd := l.command(tree, l.goAgent.argv...)
		cmd.Env = append(cmd.Env, "BENCH_PUBLISH="+name)
		service, err := tree.Launch(cmd)
		if err != nil {
			return h, err
		}
		h.services = append(h.services, service)
	}
	for _, name := range names {
		if err := pcplab.Poll(func() error { _, err := h.asker.Lookup(l.ctx, "hub."+name+".m0"); return err }); err != nil {
			return h, err
		}
	}
	h.pid, err = hublab.PID(tree)
	return h, err
}

// throughHub compares pmFetch of one registry, as a service and as an agent of its own.
func throughHub(l *lab, r row) (result, error) {
	h, err := l.startHub(r.spec, "bench")
	if err != nil {
		return result{}, err
	}
	direct, err := l.startPMCD(l.goAgent, r.spec)
	if err != nil {
		return result{}, err
	}
	published := program{name: "Hub"}
	return l.compare(r, []program{published, l.goAgent}, func(p program) (fetch turnTimer, err error) {
		if p.name == published.name {
			fetch, err = l.startClient(h.PMCD, r.spec, 1, "hub.bench")
		} else {
			fetch, err = l.startClient(direct, r.spec, 1)
		}
		for i := 0; i < 2 && err == nil; i++ {
			_, err = fetch() // to warm up
		}
		return fetch, err
	})
}

// fetchFromCrowd starts a service for each of the row's instances, and times fetches
// of a fifth of every one's metrics.
func (l *lab) fetchFromCrowd(r row) (h benchHub, seconds []float64, err error) {
	var names []string
	for i := range r.spec.Instances {
		names = append(names, "s"+strconv.Itoa(i))
	}
	if h, err = l.startHub(size(workload.Funcs, r.spec.Metrics, 1), names...); err != nil {
		return h, nil, err
	}
	var ids []pcp.PMID
	for _, name := range names {
		for m := range max(1, r.spec.Metrics/5) {
			id, err := h.asker.Lookup(l.ctx, fmt.Sprintf("hub.%s.m%d", name, m))
			if err != nil {
				return h, nil, err
			}
			ids = append(ids, id)
		}
	}
	for range r.rounds {
		began := time.Now()
		reply, err := h.asker.Fetch(l.ctx, ids...)
		if seconds = append(seconds, time.Since(began).Seconds()); err != nil {
			return h, nil, err
		}
		for _, v := range reply.Vectors {
			if len(v.Instances) != 1 {
				return h, nil, fmt.Errorf("a metric has no value: %v", v)
			}
		}
	}
	return h, seconds, nil
}

func crowdFetch(l *lab, r row) (result, error) {
	_, seconds, err := l.fetchFromCrowd(r)
	if err != nil {
		return result{}, err
	}
	return result{Cells: cells{formatSeconds(measure.Median(seconds))}, Ratio: measure.Median(seconds) / hubDeadline.Seconds()}, nil
}

func crowdMemory(l *lab, r row) (result, error) {
	h, _, err := l.fetchFromCrowd(r)
	if err != nil {
		return result{}, err
	}
	bytes, err := measure.MemoryBytes(h.pid, "VmHWM")
	return result{Cells: cells{formatBytes(bytes)}, Bytes: bytes}, err
}

func crowdIdle(l *lab, r row) (result, error) {
	h, _, err := l.fetchFromCrowd(r)
	if err != nil {
		return result{}, err
	}
	window := time.Duration(r.rounds) * time.Second
	time.Sleep(3 * window) // for the saves that the start left behind, which wait for the disk and then rest
	before, err := cpuTime(h.pid)
	if err != nil {
		return result{}, err
	}
	time.Sleep(window)
	after, err := cpuTime(h.pid)
	share := (after - before).Seconds() / window.Seconds()
	return result{Cells: cells{digits(share*1e6) + " µs/s"}, Ratio: share}, err
}
