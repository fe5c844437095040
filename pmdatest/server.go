package pmdatest

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/pmdago/pmda"
)

// A Server is an agent under test, with its stand-in for pmcd. It stops when
// the test ends. It is safe for concurrent use, except that nothing may overlap
// [Server.Restart] or [Server.Check].
type Server struct {
	t       TB
	agent   pmda.Agent
	handler pmda.Handler
	setup   func(context.Context, *pmda.Registry) error
	run     *run // nil between two runs
	log     logBuffer
}

// Start runs agent as [pmda.Agent.Main] would, and returns when setup has. If
// setup returns an error or panics, the test fails.
//
// It parses no flags and changes no user. Whatever agent says, state is kept in
// a temporary folder, and no socket or log file is opened. The agent's log is
// shown if the test fails. agent.PrivilegedSetup is called before each call of setup,
// and agent.Cleanup whenever the agent stops.
func Start(t TB, agent pmda.Agent, setup func(context.Context, *pmda.Registry) error) *Server {
	t.Helper()
	if setup == nil {
		setup = func(context.Context, *pmda.Registry) error { return nil }
	}
	return (&Server{t: t, agent: agent, setup: setup}).open()
}

// StartHandler is [Start] for an agent that is served with
// [pmda.Agent.ListenAndServe]. h is usually a *[pmda.Registry], which must not
// be served elsewhere too.
func StartHandler(t TB, agent pmda.Agent, h pmda.Handler) *Server {
	t.Helper()
	return (&Server{t: t, agent: agent, handler: h}).open()
}

func (s *Server) open() *Server {
	s.t.Helper()
	dir, err := os.MkdirTemp("", "pmdatest-")
	s.must(err, "making a folder for state")
	s.t.Cleanup(func() {
		s.stop()
		if err := os.RemoveAll(dir); err != nil {
			s.t.Errorf("pmdatest: %v", err)
		}
		if log := s.Log(); s.t.Failed() && log != "" {
			s.t.Logf("pmdatest: the log of agent %s:\n%s", s.agent.Name, log)
		}
	})
	var log slog.Handler = slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug})
	if s.agent.Logger != nil {
		log = slog.NewMultiHandler(log, s.agent.Logger.Handler())
	}
	s.agent.StateDir, s.agent.Logger, s.agent.AllowUsers = dir, slog.New(log), nil
	s.Restart()
	return s
}

// Restart stops the agent and starts it with the state that it saved. After
// [Start], that means a new Registry and another call of setup; after
// [StartHandler], the same Handler. As with pmcd, clients carry on, and are new
// to the agent.
func (s *Server) Restart() {
	s.t.Helper()
	s.stop()
	err := s.start()
	if err == nil {
		err = s.run.await(s.agent.StartsNotReady)
	}
	s.must(err, "starting the agent")
}

func (s *Server) start() (err error) {
	s.run, err = startRun(s.agent, s.handler, s.setup)
	return err
}

func (s *Server) stop() {
	if s.run != nil {
		s.run.stop()
		s.run = nil
		if s.setup != nil && s.agent.Cleanup != nil {
			s.agent.Cleanup()
		}
	}
}

// Poll has each [pmda.Poller] read all its targets, and returns when each target
// has answered, failed or timed out.
//
// Under test, time does not drive a Poller. A target is read by Poll, and by a
// request that finds it never read, or by every request if OnDemand is set.
// Readings do not expire, and failures cause no back-off.
func (s *Server) Poll() {
	s.run.catchUp()
	if pollNow := s.run.pollNow.Load(); pollNow != nil {
		(*pollNow)()
	}
}

// Log returns all that the library has logged for the agent, as slog's text.
func (s *Server) Log() string { return s.log.String() }

func (s *Server) must(err error, doing string) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("pmdatest: %s: %v", doing, err)
	}
}

type logBuffer struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
