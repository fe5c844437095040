package main

import (
	"bufio"
	"fmt"
	"strconv"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// throughPMCD compares pmFetch in a C client. Each agent has its own pmcd and client.
// The ratio is to the agent that replays one reply, which leaves only the work of pmcd and the client.
func throughPMCD(l *lab, r row) (result, error) {
	binary, err := pcplab.BuildGo("./bench/peers/replay")
	if err != nil {
		return result{}, err
	}
	replay := program{name: "Replay", argv: []string{binary}}
	return l.compare(r, []program{l.goAgent, replay, l.cAgent}, func(p program) (turnTimer, error) {
		pmcd, err := l.startPMCD(p, r.spec)
		if err != nil {
			return nil, err
		}
		step := 1
		if p.name == replay.name {
			step = 0
		}
		fetch, err := l.startClient(pmcd, r.spec, step)
		for i := 0; i < 2 && err == nil; i++ {
			_, err = fetch() // to warm up
		}
		return fetch, err
	})
}

func (l *lab) startPMCD(p program, spec workload.Spec) (*pcplab.PMCD, error) {
	tree, err := l.newTree(spec)
	if err != nil {
		return nil, err
	}
	return tree.StartPMCD(pcplab.Config{
		Agents: []string{pcplab.Pipe("bench", workload.Domain, p.argv[0], p.argv[1:]...)},
		Roots:  []string{pcplab.Dynamic("bench", workload.Domain)},
	})
}

// startClient returns a turnTimer whose turn is one fetch. Every value must grow by step in each.
// With a prefix, the metrics are looked up below that name.
func (l *lab) startClient(pmcd *pcplab.PMCD, spec workload.Spec, step int, prefix ...string) (turnTimer, error) {
	cmd := l.command(pmcd.Tree, l.client, pmcd.Host(), strconv.Itoa(spec.Metrics), strconv.Itoa(spec.Instances), strconv.Itoa(step))
	cmd.Args = append(cmd.Args, prefix...)
	client, pipes, err := launchOnPipe(pmcd.Tree, cmd)
	if err != nil {
		return nil, err
	}
	l.onCleanup(pipes.close)
	replies := bufio.NewReader(pipes.in)
	return func() (took time.Duration, err error) {
		timer := time.AfterFunc(pcplab.Timeout, func() { _ = client.Kill() }) // the read then fails
		defer timer.Stop()
		if _, err = fmt.Fprintln(pipes.out); err == nil {
			_, err = fmt.Fscanln(replies, &took)
		}
		if err != nil {
			return 0, fmt.Errorf("client: %w\n%s", err, client.Output())
		}
		return took, nil
	}, nil
}
