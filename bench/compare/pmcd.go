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
func throughPMCD(l *lab, r row) (result, error) {
	return l.compare(r, func(p program) (contender, error) {
		pmcd, err := l.startPMCD(p, r.spec)
		if err != nil {
			return nil, err
		}
		fetch, err := l.startClient(pmcd, r.spec)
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

// startClient returns a contender whose turn is one fetch.
func (l *lab) startClient(pmcd *pcplab.PMCD, spec workload.Spec) (contender, error) {
	cmd := l.command(pmcd.Tree, l.client, pmcd.Host(), strconv.Itoa(spec.Metrics), strconv.Itoa(spec.Instances))
	client, pipes, err := launchOnPipe(pmcd.Tree, cmd)
	if err != nil {
		return nil, err
	}
	l.onCleanup(pipes.close)
	replies := bufio.NewReader(pipes.in)
	return func() (took time.Duration, err error) {
		timer := time.AfterFunc(pcplab.Patience, func() { _ = client.Kill() }) // the read then fails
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
