package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A program is one implementation of the benchmark's agent.
type program struct {
	name        string
	argv        []string
	savesIDs    bool // it writes the file of its instance ids without being stopped
	servesNames bool // it answers for names and help, which the peers leave to files
}

// A lab holds the programs, and all that the current row has started.
type lab struct {
	pcp     *pcplab.PCP
	goAgent program
	cAgent  program
	pyAgent program // with no argv if Python is left out
	client  string
	ctx     context.Context // ends when the user interrupts the run

	pacedInterval time.Duration
	paced         map[pacedKey]*pacedSeries // what the paced rows have measured

	cleanups []func() error
}

// newLab builds the programs. Those that it later runs are killed when ctx ends.
func newLab(ctx context.Context, python bool) (*lab, error) {
	pcp, err := pcplab.Find()
	if err != nil {
		return nil, err
	}
	root, err := pcplab.ModuleRoot()
	if err != nil {
		return nil, err
	}
	peers := filepath.Join(root, "bench", "peers")
	goAgent, goErr := pcplab.BuildGo("./bench/agent")
	cAgent, cErr := pcp.BuildC("pmdabench", filepath.Join(peers, "agent.c"))
	client, clientErr := pcp.BuildC("benchclient", filepath.Join(peers, "client.c"))
	if err := errors.Join(goErr, cErr, clientErr); err != nil {
		return nil, err
	}
	l := &lab{
		pcp: pcp, client: client, ctx: ctx, pacedInterval: time.Second,
		goAgent: program{name: "Go", argv: []string{goAgent}, savesIDs: true, servesNames: true},
		cAgent:  program{name: "C", argv: []string{cAgent}},
	}
	if python {
		interpreter, err := pcp.Python()
		if err != nil {
			return nil, err
		}
		l.pyAgent = program{name: "Python", argv: []string{interpreter, filepath.Join(peers, "agent.py")}}
	}
	return l, nil
}

// programs returns the Go agent, the C agent, and the Python agent if r has one.
func (l *lab) programs(r row) []program {
	if r.python && l.pyAgent.argv != nil {
		return []program{l.goAgent, l.cAgent, l.pyAgent}
	}
	return []program{l.goAgent, l.cAgent}
}

// newTree returns a private PCP installation, and so a private state directory, for one agent.
func (l *lab) newTree(spec workload.Spec) (*pcplab.Tree, error) {
	tree, err := l.pcp.NewTree()
	if err != nil {
		return nil, err
	}
	l.onCleanup(tree.Close)
	for _, entry := range spec.Env() {
		name, value, _ := strings.Cut(entry, "=")
		tree.Setenv(name, value)
	}
	return tree, nil
}

func (l *lab) command(tree *pcplab.Tree, argv ...string) *exec.Cmd {
	return tree.Command(l.ctx, argv[0], argv[1:]...)
}

func (l *lab) onCleanup(f func() error) { l.cleanups = append(l.cleanups, f) }

// cleanUp ends every process and removes every file made since the last call.
func (l *lab) cleanUp() (err error) {
	for _, f := range l.cleanups {
		err = errors.Join(err, f())
	}
	l.cleanups = nil
	return err
}
