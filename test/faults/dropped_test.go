package faults

import (
	"os"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestDroppedAgentSaysWhy(t *testing.T) {
	t.Parallel()
	program := pcplab.Build(t, "./examples/slow")
	for _, io := range []pmda.IO{pmda.Pipe, pmda.Unix, pmda.Inet} {
		t.Run(io.String(), func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			args := []string{"--fetch-delay", "1900ms", "-l", tree.LogDir() + "/slow.log"}
			config := pcplab.Config{Agents: []string{pcplab.Pipe("slow", domain, program, args...)}}
			if io != pmda.Pipe {
				a := newAddress(t, tree, io)
				tree.Background(t, program, append(args, "-d", "493", a.flag())...)
				a.dial(t)
				config = a.config()
			}
			config.Roots, config.Options = []string{pcplab.Dynamic("slow", domain)}, []string{"-t", "1"}
			config.Env = []string{"PMCD_RESTART_AGENTS=0"}
			daemon := tree.Start(t, config)
			daemon.Await(t, "value", "pminfo", "-f", "slow.quick")
			pcplab.Eventually(t, func() error {
				// A busy machine may hold pmcd up until the reply has come.
				_, _ = daemon.Run("pmprobe", "slow.stuck")
				return lacks(daemon.Log(), "Cleanup")
			})
			awaitText(t, agentLog(tree, "slow"), "pmcd hung up", "request=FETCH", "collector=slow.stuck", "after=", "Agent.Timeout", "pmcd -t")
		})
	}
}

func TestNotReadyAgentWithCredentialsCostsOtherAgentsNothing(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	a, reg := newAddress(t, tree, pmda.Unix), newRegistry(t)
	agent := pmda.Agent{
		Name: "faulty", Domain: domain, IO: a.io, Addr: a.addr, StateDir: tree.StateDir(), Credentials: true, Timeout: time.Minute,
	}
	ended := make(chan error, 1)
	go func() { ended <- agent.ListenAndServe(t.Context(), reg) }()
	t.Cleanup(func() { <-ended })
	a.dial(t)
	config := a.config()
	config.Self = true
	daemon := tree.Start(t, config)

	ready := reg.NotReady()
	daemon.Await(t, tryAgain, "pmprobe", "faulty.pid")
	wantText(t, daemon.Output(t, "pminfo", "-f", "pmcd.numagents"), "value 2")
	ready()
	wantText(t, daemon.Output(t, "pminfo", "-f", "faulty.pid"), "value ")
	wantDrops(t, daemon, 0)
}

func TestLoggerOutlivesARestartWithNoStateDirectory(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	temp, hold := t.TempDir(), tree.Path("hold")
	config := onPipe(t, "-state", tree.Path("absent"), "-hold", hold)
	config.Self, config.Env = true, []string{"TMPDIR=" + temp}
	daemon := tree.Start(t, config)
	daemon.Await(t, "value", "pminfo", "-f", "faulty.late.pid")
	logger := daemon.Record(t, "faulty.late.pid")
	logger.Await(t, "value", "faulty.late.pid")

	// The next run has not registered the metric when pmlogger looks it up again.
	tree.WriteFile(t, "hold", "")
	agent, err := os.FindProcess(number(t, daemon, "faulty.pid"))
	pcplab.Check(t, err)
	pcplab.Check(t, agent.Signal(os.Interrupt))
	logger.Await(t, tryAgain, "faulty.late.pid")
	logger.AwaitRecords(t, 2, "faulty.late.pid")
	pcplab.Check(t, os.Remove(hold))
	daemon.Await(t, "value", "pminfo", "-f", "faulty.late.pid")
	logger.AwaitRecords(t, 2, "faulty.late.pid")
	logger.Finish(t)
}

// A client's pace leaves the runtime asleep between fetches, which must not
// leave a collector unwatched.
func TestCollectorThatStartsToSpinIsGivenUpOn(t *testing.T) {
	t.Parallel()
	for _, processors := range []string{"1", "2"} {
		t.Run(processors, func(t *testing.T) {
			t.Parallel()
			config := onPipe(t, "-spin", "-timeout", "400ms")
			config.Env, config.Options, config.Self = []string{"GOMAXPROCS=" + processors}, []string{"-t", "20"}, true
			daemon := pcplab.NewTree(t).Start(t, config)
			daemon.Await(t, "faulty.spin.c", "pminfo", "faulty")
			logger := daemon.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"faulty.spin"}, Interval: "200 msec"})
			logger.Await(t, "(faulty.spin.c): "+tryAgain)
			wantDrops(t, daemon, 0)
		})
	}
}
