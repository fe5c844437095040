package pmda

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/diagnose"
	"github.com/pmdago/pmda/internal/host/transport"
)

// Main runs the program as an agent, and never returns.
//
// It parses the command line, including flags that the program has defined in
// package flag; opens the channel to pmcd and the log; calls [Agent.PrivilegedSetup];
// gives up root; and then calls setup, if it is not nil, to register the metrics.
//
// Setup may take as long as it needs, because pmcd is answered meanwhile:
// metrics are described, from the last run's catalogue if need be, and their
// values are [pcp.ErrAgain]. Its context ends when the agent does, so it suits
// goroutines that setup leaves running.
//
// The exit status is 0 when pmcd closes the pipe and after SIGINT or SIGTERM, 2
// for a bad command line, and 1 when setup or anything else fails. An agent on a
// socket outlives pmcd and serves the next one.
func (a *Agent) Main(setup func(context.Context, *Registry) error) {
	flag.CommandLine.Init(flag.CommandLine.Name(), flag.ContinueOnError)
	if err := a.Parse(flag.CommandLine, os.Args[1:]); errors.Is(err, flag.ErrHelp) {
		os.Exit(0)
	} else if err != nil {
		os.Exit(2) // Parse has said why
	}
	// Catching these keeps them from ending the agent; ignoring them would pass to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	stopped, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)

	err := a.run(stopped, setup)
	a.cleanUp()
	if err != nil && stopped.Err() == nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// run reports a failure before it closes the channel, as pmcd then kills the agent.
func (a *Agent) run(ctx context.Context, setup setupFunc) error {
	var once sync.Once
	fail := func(err error) error {
		if err != nil && ctx.Err() == nil {
			once.Do(func() { a.report(err) })
		}
		return err
	}
	s, err := a.settings()
	if err != nil {
		return fail(err)
	}
	s.ownsProcess = true
	diagnose.SampleOnlyLargeHeap()
	if s.debug.Any {
		slog.SetLogLoggerLevel(slog.LevelDebug)
	}
	// The channel comes before the log, so that whoever starts the agent by hand sees it fail.
	end, err := s.openForProcess()
	if err != nil {
		return fail(err)
	}
	defer end.close()
	if err := a.OpenLog(); err != nil {
		s.Logger.Warn("logging to standard error", "error", err)
	}
	s.openOptional(ctx)
	return fail(a.setUpAndServe(ctx, end, setup, fail))
}

// setUpAndServe answers pmcd while setup runs, and after. If setup fails, it calls fail and then stops.
func (a *Agent) setUpAndServe(ctx context.Context, end *endpoint, setup setupFunc, fail func(error) error) error {
	steps, err := a.startUpSteps(end.settings, setup)
	if err != nil {
		return err
	}

	reg := new(Registry)
	var handler Handler = reg
	if a.Wrap != nil {
		handler = a.Wrap(reg)
	}
	if err := checkHandler(handler); err != nil {
		return err
	}
	started, ready := reg.Starting(), func() {}
	if a.StartsNotReady {
		ready = handler.base().NotReady()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go guard.RunSetup(func() error { return steps(ctx, reg) }, func(err error) {
		if err == nil {
			started()
			ready()
		} else if ctx.Err() == nil { // Otherwise setup was only cut short.
			stop(fail(fmt.Errorf("start-up: %w", err)))
		}
	})
	err = end.serve(ctx, handler)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

type setupFunc = func(context.Context, *Registry) error

// startUpSteps returns what is to run while pmcd is being answered. Unless there
// is a privileged step, it gives up root at once, before any request is read.
func (a *Agent) startUpSteps(s *settings, setup setupFunc) (setupFunc, error) {
	if setup == nil {
		setup = func(context.Context, *Registry) error { return nil }
	}
	if a.PrivilegedSetup == nil {
		return setup, a.SetUser()
	}
	asRoot, gaveUpRoot := context.WithCancel(context.Background())
	s.asRoot = asRoot
	return func(ctx context.Context, reg *Registry) error {
		if err := a.PrivilegedSetup(ctx); err != nil {
			return err
		}
		if err := a.SetUser(); err != nil {
			return err
		}
		gaveUpRoot()
		return setup(ctx, reg)
	}, nil
}

func (a *Agent) cleanUp() {
	if a.Cleanup == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		a.Cleanup()
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

func (a *Agent) report(err error) {
	if errors.Is(err, transport.ErrTerminal) {
		fmt.Fprint(os.Stderr, a.howToRun())
	} else {
		a.logger().Error("agent failed", "error", err)
	}
}

func (a *Agent) howToRun() string {
	return fmt.Sprintf(`%[1]s is a Performance Co-Pilot agent. It is meant to be started by pmcd, and
speaks a binary protocol on standard input and output, which here is a terminal.

  See its metrics:       pmdactl run %[1]s
  Add it to pmcd:        pmdactl install %[1]s
  Listen on a socket:    %[1]s -u /tmp/%[2]s.socket
  List its flags:        %[1]s --help
`, os.Args[0], a.Name)
}
