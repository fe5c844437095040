package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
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

// A lab holds the programs, and in its scope all that the current row has started.
type lab struct {
	*scope
	ctx     context.Context // ends when the user interrupts the run
	goAgent program
	cAgent  program
	pyAgent program // with no argv if Python is left out
	client  string

	hubArgs       []string // Tests give the hub more time than it has by default.
	pacedInterval time.Duration
	paced         map[pacedKey]*pacedSeries // what the paced rows have measured
}

// newLab builds the programs. Those that it later runs are killed when ctx ends.
func newLab(ctx context.Context, t testing.TB, python bool) *lab {
	t.Helper()
	peers := filepath.Join(pcplab.ModuleRoot(t), "bench", "peers")
	l := &lab{
		ctx: ctx, pacedInterval: time.Second,
		client:  pcplab.BuildC(t, "benchclient", peers+"/client.c"),
		cAgent:  program{name: "C", argv: []string{pcplab.BuildC(t, "pmdabench", peers+"/agent.c")}},
		goAgent: program{name: "Go", argv: []string{pcplab.Build(t, "./bench/agent")}, savesIDs: true, servesNames: true},
	}
	if python {
		interpreter, err := pcplab.Need(t).Python()
		pcplab.Check(t, err)
		l.pyAgent = program{name: "Python", argv: []string{interpreter, peers + "/agent.py"}}
	}
	return l
}

// eachProgram returns what f makes of the Go agent, the C agent, and the Python agent if r has one.
func eachProgram[T any](l *lab, r row, f func(program) T) []T {
	all := []T{f(l.goAgent), f(l.cAgent)}
	if r.python {
		all = append(all, f(l.pyAgent))
	}
	return all
}

// newTree returns a private PCP installation, and so a private state directory, for one agent.
func (l *lab) newTree(spec workload.Spec) *pcplab.Tree {
	tree := pcplab.NewTree(l)
	for _, entry := range spec.Env() {
		name, value, _ := strings.Cut(entry, "=")
		tree.Setenv(name, value)
	}
	return tree
}

func (l *lab) command(tree *pcplab.Tree, argv ...string) *exec.Cmd {
	return tree.Command(l.ctx, argv[0], argv[1:]...)
}

// address returns a free one on loopback.
func (l *lab) address() string { return fmt.Sprint("127.0.0.1:", pcplab.Port(l)) }

// await calls f again and again, until it does not fail.
func await(f func()) { check(pcplab.Poll(func() error { return catch(f) })) }
