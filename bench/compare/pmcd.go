package main

import (
	"bufio"
	"fmt"
	"strconv"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// patient are the options of a pmcd that does not drop its agent because the machine is busy.
var patient = []string{"-t", "60"}

// throughPMCD compares pmFetch in a C client. Each agent has its own pmcd and client.
// The ratio is to the agent that replays one reply, which leaves only the work of pmcd and the client.
func throughPMCD(l *lab, r row) result {
	replay := program{name: "Replay", argv: []string{pcplab.Build(l, "./bench/peers/replay")}}
	client := func(p program, step int) turnTimer {
		return warmUp(l.startClient(l.startPMCD(p, r.spec), r.spec, step))
	}
	return compare(r, client(l.goAgent, 1), client(replay, 0), client(l.cAgent, 1))
}

func (l *lab) startPMCD(p program, spec workload.Spec) *pcplab.PMCD {
	return l.newTree(spec).Start(l, pcplab.Config{
		Agents:  []string{pcplab.Pipe("bench", workload.Domain, p.argv[0], p.argv[1:]...)},
		Roots:   []string{pcplab.Dynamic("bench", workload.Domain)},
		Options: patient,
	})
}

// startClient returns a turnTimer whose turn is one fetch by the C client. Every value must grow
// by step in each. With a prefix, the metrics are looked up below that name.
func (l *lab) startClient(d *pcplab.PMCD, spec workload.Spec, step int, prefix ...string) turnTimer {
	cmd := l.command(d.Tree, l.client, d.Host(), strconv.Itoa(spec.Metrics), strconv.Itoa(spec.Instances), strconv.Itoa(step))
	cmd.Args = append(cmd.Args, prefix...)
	client, pipes := launchOnPipe(d.Tree, cmd)
	l.Cleanup(pipes.close)
	replies := bufio.NewReader(pipes.in)
	return func() (took time.Duration) {
		within(pcplab.Timeout, "the client", client, func() {
			must(fmt.Fprintln(pipes.out))
			must(fmt.Fscanln(replies, &took))
		})
		return took
	}
}

func (l *lab) dial(d *pcplab.PMCD) *pmcd.Client {
	client := must(pmcd.Dial(l.ctx, "unix", d.Socket(), pmcd.Options{Timeout: pcplab.Timeout}))
	l.Cleanup(client.Close)
	return client
}

// fetchTimer returns a timer whose turn is one fetch of ids, each of which must have that many values.
func (l *lab) fetchTimer(client *pmcd.Client, ids []pcp.PMID, values int) turnTimer {
	return func() time.Duration {
		began := time.Now()
		reply := must(client.Fetch(l.ctx, ids...))
		took := time.Since(began)
		for _, v := range reply.Vectors {
			if len(v.Instances) != values {
				failf("want %d values of %v, got %d and the code %d", values, v.PMID, len(v.Instances), v.Code)
			}
		}
		return took
	}
}

// subtreeTimer waits until the metrics below root have all the values of spec, and returns their fetchTimer.
func (l *lab) subtreeTimer(d *pcplab.PMCD, root string, spec workload.Spec) (fetch turnTimer) {
	client := l.dial(d)
	await(func() {
		var ids []pcp.PMID
		for _, m := range must(client.Metrics(l.ctx, root)) {
			ids = append(ids, m.Desc.PMID)
		}
		if len(ids) != spec.Metrics {
			failf("%s has %d metrics, want %d", root, len(ids), spec.Metrics)
		}
		fetch = l.fetchTimer(client, ids, spec.Instances)
		fetch()
	})
	return fetch
}
