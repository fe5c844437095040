// Package launch turns what a user calls an agent (a Go package, an executable,
// a script or a socket) into a connection on which we act as pmcd. A program runs
// in a temporary folder with private state, and leaves nothing behind. Under
// root, it starts as the same user, and gives up root, as it would under pmcd.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// Defaults for Options.
const (
	DefaultWait = 30 * time.Second
	// defaultHandshake is beyond pmcd's limit, so that a slow start can be measured.
	defaultHandshake = 15 * time.Second
)

// Options say how to run an agent. The zero value suits most.
type Options struct {
	Args      []string // for the agent; relative paths keep their meaning
	Domain    int      // in place of the agent's own
	PMNS      string   // a namespace file, in place of the one beside the agent
	Socket    string   // where the program will listen, if not on a pipe; see IsAddress
	Hub       HubMode
	NotReady  bool          // as pmcd.conf's keyword; also read from the agent's Install script
	Timeout   time.Duration // for each answer
	Wait      time.Duration // for the agent to finish starting
	Handshake time.Duration
	Trace     pmcd.Trace

	// Names are the agent's names in pmcd's namespace, if they are known already.
	Names []pmns.Leaf
	// DomainArgs tell the program its Domain, if it is known how.
	DomainArgs []string
	// IDsOf is a domain whose saved ids the program gets a copy of, as those of Domain.
	IDsOf int
	// Occupied are addresses of a running agent, which the program must leave alone.
	Occupied Addresses
	// Config gives the program its own files.
	Config Config
}

// An Agent can be started and stopped many times, and keeps its state until it
// is closed. It is not safe for concurrent use.
type Agent struct {
	Program Program // zero if attached

	o         Options
	sandbox   *sandbox
	starter   *syscall.Credential // who starts the program, or nil for this process's user
	socket    *address            // nil unless the agent listens
	hub       *hub                // nil unless it publishes
	domain    int                 // to ask for; 0 leaves the agent its own
	namespace pmcd.Namespace
	described bool            // the program has been seen to describe itself, so the files beside it say nothing
	process   *process        // the latest
	drained   <-chan struct{} // closed once all its standard output has been read
	conn      *pmcd.Agent
}

// Open prepares agent, which is anything that [Build] or [IsAddress] accepts, or hub:PATH.
func Open(ctx context.Context, agent string, o Options) (*Agent, error) {
	if o.Domain < 0 || o.Domain > pcp.MaxDomain {
		return nil, fmt.Errorf("domain %d is outside 1 to %d", o.Domain, pcp.MaxDomain)
	}
	sandbox, err := newSandbox()
	if err != nil {
		return nil, fmt.Errorf("making a folder for the agent: %w", err)
	}
	o.Wait, o.Handshake = cmp.Or(o.Wait, DefaultWait), cmp.Or(o.Handshake, defaultHandshake)
	a := &Agent{o: o, sandbox: sandbox, domain: o.Domain}
	switch {
	case strings.HasPrefix(agent, hubScheme):
		err = a.prepareHubAddress(agent)
	case IsAddress(agent):
		err = a.prepareSocket(agent)
	default:
		err = a.prepareProgram(ctx, agent)
	}
	if err == nil {
		a.namespace, err = a.findNamespace(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *Agent) prepareSocket(agent string) (err error) {
	if len(a.o.Args) > 0 || a.o.Socket != "" {
		return fmt.Errorf("the agent at %s is running already, so it takes neither arguments nor --socket", agent)
	}
	a.socket, err = parseAddress(agent)
	return err
}

func (a *Agent) prepareProgram(ctx context.Context, agent string) (err error) {
	if a.o.Socket != "" {
		if a.socket, err = parseAddress(a.o.Socket); err != nil {
			return err
		}
		a.socket = a.socket.from(a.sandbox.workDir())
	}
	if a.Program, err = Build(ctx, agent, a.sandbox.binDir()); err != nil {
		return err
	}
	if a.o.Hub == HubAlways {
		a.hub = a.newHub(a.privateHubSocket())
	}
	if a.o.Config.Find {
		a.o.Config.Name = a.Program.Name
		if a.o.Config.Manifest, err = a.Program.FindManifest(); err != nil {
			return err
		}
	}
	first, err := a.sandbox.stage(a.o.Config)
	if err != nil {
		return fmt.Errorf("preparing the agent's own files: %w", err)
	}
	a.o.Args = slices.Concat(first, a.sandbox.linkArgs(a.o.Args))
	if a.starter = proc.AgentStarter(a.sandbox.conf.Get); a.starter != nil {
		if a.Program.Path, err = a.sandbox.share(a.Program.Path); err != nil {
			return err
		}
	}
	if err := a.settleFlags(ctx); err != nil {
		return err
	}
	if a.o.IDsOf != 0 {
		return a.sandbox.copyIDs(a.o.IDsOf, a.o.Domain)
	}
	return nil
}

// Attached reports whether the agent is someone else's process, so that
// stopping it only hangs up.
func (a *Agent) Attached() bool { return a.Program.Path == "" }

func (a *Agent) onPipe() bool { return a.socket == nil && a.hub == nil }

// StateDir returns where the agent keeps its ids, unless it chooses elsewhere.
func (a *Agent) StateDir() string { return a.sandbox.stateDir() }

// settleFlags decides how the program is told its domain, and whether it is waited for.
// An agent that describes itself is asked. For any other, PCP's conventions hold.
func (a *Agent) settleFlags(ctx context.Context) error {
	noFlagD := fmt.Errorf("%s takes no -d flag: change the domain in its source instead", a.Program.Path)
	var self *about.Agent
	inDoubt := a.domain != 0 && a.o.DomainArgs == nil || a.o.Names == nil && a.hasConventionalFiles()
	if a.Program.Language == Go && inDoubt {
		self = a.askFirst(ctx)
	}
	if a.described = self != nil; !a.described {
		a.o.NotReady = a.o.NotReady || notReadyLine.Match(a.Program.readSibling("Install"))
	}
	flag := "-d"
	switch {
	case a.Program.Language == Python || a.Program.Language == Perl:
		if a.domain != 0 && a.o.Names == nil {
			return noFlagD
		}
		a.o.DomainArgs = nil
		return nil
	case self == nil:
		a.domain = cmp.Or(a.domain, a.Program.headerDomain())
	case a.domain == 0 || a.domain == self.Domain:
		return nil
	case self.Flags == nil:
		return noFlagD
	case self.Owns(flag):
		flag = "--domain"
	}
	if a.domain != 0 && a.o.DomainArgs == nil {
		a.o.DomainArgs = []string{flag, strconv.Itoa(a.domain)}
	}
	return nil
}

// askFirst runs the program just to have it describe itself, and returns nil if it does not.
// Any fault of the program shows again in the run that follows.
func (a *Agent) askFirst(ctx context.Context) (self *about.Agent) {
	if c, err := a.Client(ctx, nil); err == nil {
		self, _ = c.About(ctx, 0)
	}
	a.Stop()
	_ = os.Remove(a.sandbox.stderr())
	return self
}

// command prepares the program with its output going to log, which the caller closes.
func (a *Agent) command(flags []string) (cmd *exec.Cmd, log *os.File, err error) {
	if log, err = os.OpenFile(a.sandbox.stderr(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, nil, err
	}
	argv := slices.Concat(a.Program.Argv(), flags, a.o.Args)
	cmd = exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = a.sandbox.workDir(), append(a.sandbox.env(), a.sandbox.configEnv()...), log, log
	trial := about.TrialOnSocket
	if a.onPipe() {
		trial = about.TrialOnPipe
	}
	cmd.Env = append(cmd.Env, about.TrialVariable+"="+trial)
	// Its own group also spares it the terminal's interrupt, so that it stops in good order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: a.starter}
	return cmd, log, nil
}

// Start runs the program, or dials the socket, and shakes hands. The agent may
// still be starting. An earlier run must have been stopped.
func (a *Agent) Start(ctx context.Context) (*pmcd.Agent, error) {
	stream, err := a.openStream(ctx)
	if err != nil {
		return nil, err
	}
	if a.mayPublish() {
		stream = a.offerHub(stream)
	}
	a.conn, err = pmcd.Connect(ctx, stream, pmcd.Options{
		Handshake: a.o.Handshake, Timeout: a.o.Timeout, NotReady: a.o.NotReady, Namespace: a.namespace, Trace: a.o.Trace,
	})
	if either, ok := stream.(*pipeOrHub); ok && err == nil {
		a.hub = either.detectedHub()
	}
	if a.hub != nil && a.o.Hub == HubNever {
		return nil, fmt.Errorf("%s publishes through the hub, so it is no agent of its own: install pmdahub once on each host, "+
			"and see its metrics with 'pmdactl run'", a.Program.Name)
	}
	return a.conn, err
}

func (a *Agent) openStream(ctx context.Context) (io.ReadWriteCloser, error) {
	if a.hub != nil {
		return a.acceptService(ctx)
	}
	if a.Attached() {
		conn, err := a.socket.dial(ctx, a.o.Handshake)
		if err != nil {
			return nil, fmt.Errorf("%w: start the agent first, and run this as a user that it admits", err)
		}
		return conn, nil
	}
	cmd, log, err := a.command(a.o.DomainArgs)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if a.socket == nil {
		return a.startOnPipes(cmd)
	}
	if a.process, err = a.startProcess(cmd); err != nil {
		return nil, err
	}
	return a.socket.await(ctx, a.process, a.o.Handshake)
}

// Client starts the agent, waits until it has finished starting, and returns a
// client of it.
func (a *Agent) Client(ctx context.Context, attrs pmcd.Attributes) (*pmcd.Client, error) {
	conn, err := a.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := conn.NewClient(attrs)
	if err := c.AwaitStart(ctx, a.o.Wait); errors.Is(err, pmcd.ErrStarting) {
		return nil, fmt.Errorf("%w: allow it longer with --wait", err)
	} else if err != nil {
		return nil, err
	}
	if a.hub != nil {
		err = a.awaitFirstMetric(ctx, c)
	}
	return c, err
}

// Stop hangs up and ends the program with its children. It reports whether a
// program had to be killed.
func (a *Agent) Stop() (killed bool) {
	// A healthy agent gets ample time, as it may be saving state on a busy machine.
	exitTimeout := time.Second / 2
	if a.conn != nil {
		if a.conn.Err() == nil {
			exitTimeout = 3 * time.Second
		}
		a.conn.Close()
		a.conn = nil
	}
	if a.process == nil {
		return false
	}
	if !a.onPipe() {
		a.process.signal(syscall.SIGTERM) // A socket agent or a service may be meant to outlive pmcd.
	}
	killed = !a.process.wait(exitTimeout)
	a.process.kill()
	a.process = nil
	return killed
}

// Close stops the agent and removes its files.
func (a *Agent) Close() error {
	a.Stop()
	return a.sandbox.remove()
}
