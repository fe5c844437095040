package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestStandardStreamsAndChildren(t *testing.T) {
	t.Parallel()
	daemon := pcplab.Start(t, onPipe(t))
	agent := number(t, daemon, "faulty.pid")
	child := number(t, daemon, "faulty.noisy")
	awaitText(t, agentLog(daemon.Tree, "faulty"),
		"printed by the agent", "written to descriptor 1", "the agent read 0 bytes, error <nil>", "the child read ''")
	if number(t, daemon, "faulty.pid") != agent {
		t.Error("the agent was replaced")
	}
	wantDrops(t, daemon, 0)

	// If the child held the channel, pmcd would wait for an answer and time out.
	c := newClient(t, daemon)
	id := c.desc(t, "faulty.pid").PMID
	pcplab.Check(t, syscall.Kill(agent, syscall.SIGKILL))
	pcplab.Eventually(t, func() error {
		result, err := c.Fetch(t.Context(), id)
		if err != nil || result.Vectors[0].Code == pcp.ErrTimeout {
			t.Fatalf("fetch from the dead agent: %v, %v", result, err)
		}
		return lacks(daemon.Log(), `Cleanup "faulty"`)
	})
	pcplab.Check(t, syscall.Kill(child, syscall.SIGKILL)) // which fails unless it outlived the agent
}

func TestPipeAgentExitsWithACollectorStuck(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"during the fetch", "after it"} {
		// The test is the parent here: pmcd would kill an agent that lingered.
		tree := pcplab.NewTree(t)
		cmd := tree.Command(t.Context(), pcplab.Build(t, faultyPackage), "-l-", "-timeout", timeout.String())
		requests, toAgent, err1 := os.Pipe()
		fromAgent, replies, err2 := os.Pipe()
		cmd.Stdin, cmd.Stdout = requests, replies
		agent, err3 := tree.Launch(cmd)
		pcplab.Check(t, errors.Join(err1, err2, err3, requests.Close(), replies.Close()))
		peer, err := pmcd.Connect(t.Context(), pipes{fromAgent, toAgent}, pmcd.Options{Handshake: pcplab.Timeout})
		pcplab.Check(t, err)
		c := peer.NewClient(nil)
		pcplab.Check(t, c.AwaitStart(t.Context(), pcplab.Timeout))
		stuck, err := c.Lookup(t.Context(), "faulty.stuck")
		pcplab.Check(t, err)

		fetched := make(chan struct{})
		go func() {
			defer close(fetched)
			_, _ = c.Fetch(t.Context(), stuck)
		}()
		agent.Await(t, "collector is stuck")
		if when == "after it" {
			<-fetched
		}
		pcplab.Check(t, toAgent.Close())
		if err := agent.Wait(); err != nil {
			t.Errorf("end of file %s: %v", when, err)
		}
		peer.Close()
	}
}

type pipes struct {
	io.ReadCloser
	out io.WriteCloser
}

func (p pipes) Write(b []byte) (int, error) { return p.out.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.ReadCloser.Close(), p.out.Close()) }

func TestEmbeddedAgentServesEachNewPMCD(t *testing.T) {
	t.Parallel()
	eachSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		a.embed(t, tree, newRegistry(t))
		daemon := tree.Start(t, a.config())
		for range 3 {
			number(t, daemon, "faulty.pid")
			pcplab.Check(t, daemon.Stop()) // which unlinks a unix socket
			a.dial(t)
			pcplab.Check(t, daemon.Restart())
		}

		// A second connection, while the first is open.
		second := pcplab.Start(t, a.config())
		for _, d := range []*pcplab.PMCD{second, daemon, second} {
			if pid := number(t, d, "faulty.pid"); pid != os.Getpid() {
				t.Errorf("process id %d", pid)
			}
			wantDrops(t, d, 0)
		}
	})
}

// When pmcd restarts one socket agent that it launched, it dials all of them again.
func TestPMCDDialsTwice(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	ours, other := newAddress(t, tree, pmda.Unix), newAddress(t, tree, pmda.Inet)
	program := pcplab.Build(t, faultyPackage)
	config := ours.config()
	config.Agents[0] += " " + program + " -Dlibpmda " + ours.flag()
	daemon := tree.Start(t, config)
	pid := number(t, daemon, "faulty.pid")

	config.Agents = append(config.Agents, fmt.Sprintf("other 494 socket inet %s %s -d494 -l- %s", other.addr, program, other.flag()))
	daemon.Configure(t, config)
	pcplab.Check(t, daemon.Reload())
	pcplab.Eventually(t, func() error {
		if n := strings.Count(agentLog(tree, "faulty")(), "connected to pmcd"); n != 2 {
			return fmt.Errorf("%d connections", n)
		}
		return nil
	})
	if number(t, daemon, "faulty.pid") != pid {
		t.Error("the agent was replaced")
	}
	wantDrops(t, daemon, 0)
}

func TestRestartedServiceIsSeenAgain(t *testing.T) {
	t.Parallel()
	restart := func(t *testing.T, tree *pcplab.Tree, a address) (*pcplab.PMCD, *pcplab.Process) {
		t.Helper()
		agent := a.launch(t, tree)
		daemon := tree.Start(t, a.config())
		number(t, daemon, "faulty.pid")
		pcplab.Check(t, agent.Kill())
		return daemon, a.launch(t, tree)
	}
	wantServed := func(t *testing.T, daemon *pcplab.PMCD, agent *pcplab.Process) {
		t.Helper()
		if pid := number(t, daemon, "faulty.pid"); pid != agent.PID() {
			t.Errorf("process id %d; want %d", pid, agent.PID())
		}
	}
	t.Run("inet", func(t *testing.T) {
		t.Parallel()
		tree := pcplab.NewTree(t)
		daemon, agent := restart(t, tree, newAddress(t, tree, pmda.Inet))
		wantServed(t, daemon, agent)
	})
	t.Run("unix, after a reload", func(t *testing.T) {
		t.Parallel()
		tree := pcplab.NewTree(t)
		a := newAddress(t, tree, pmda.Unix)
		daemon, agent := restart(t, tree, a)
		_, _ = daemon.Run("pminfo", "faulty") // pmcd notices, unlinks the new socket and dials
		awaitText(t, daemon.Log, `Cleanup "faulty"`)
		a.dial(t)
		pcplab.Check(t, daemon.Reload())
		wantServed(t, daemon, agent)
	})
}

func TestSocketIsRemadeAfterDroppingRoot(t *testing.T) {
	t.Parallel()
	needNobody(t)
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	agent := a.launch(t, tree, "-U", "nobody")
	daemon := tree.Start(t, a.config())
	number(t, daemon, "faulty.pid")
	pcplab.Check(t, daemon.Stop())
	agent.Await(t, "cannot be made again")

	pcplab.Check(t, os.Chmod(tree.Dir, 0o777))
	a.dial(t)
	pcplab.Check(t, daemon.Restart())
	number(t, daemon, "faulty.pid")
}

// As under systemd's socket activation, the socket stays open while the service
// is down, so pmcd's one attempt to dial again cannot be refused.
func TestHeldSocketBridgesARestart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	pcplab.Check(t, err)
	defer socket.Close()
	held, err := socket.File()
	pcplab.Check(t, err)
	defer held.Close()
	start := func(run int) (stop func()) {
		l, err := net.FileListener(held)
		var reg pmda.Registry
		pcplab.Check(t, errors.Join(err, reg.Register(pmda.Func(pmda.Metric{Name: "faulty.run"}, func() int { return run }))))
		agent := pmda.Agent{Name: "faulty", Domain: domain, StateDir: tree.StateDir()}
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- agent.Serve(ctx, l, &reg) }()
		return func() { cancel(); <-ended }
	}
	stop := start(1)
	daemon := tree.Start(t, address{pmda.Inet, strconv.Itoa(socket.Addr().(*net.TCPAddr).Port)}.config())
	number(t, daemon, "faulty.run")
	stop()

	// Not pminfo, which starts with a walk: pmcd 7 keeps an agent that answers one with end of file.
	tree.Background(t, "pmval", "-s", "1", "faulty.run")
	awaitText(t, daemon.Log, "Auto-restarting")
	defer start(2)()
	if run := number(t, daemon, "faulty.run"); run != 2 {
		t.Errorf("run %d answered", run)
	}
}
