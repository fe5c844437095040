// Package launch turns what a user calls an agent (a Go package, an executable,
// a script or a socket) into a connection on which we act as pmcd.
//
// This file prepares an agent, and start.go starts and stops it. A program runs in
// a sandbox, and leaves nothing behind.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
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
	Occupied sandbox.Addresses
	// Config gives the program its own files.
	Config Config
}

// Config gives a program the arguments and files of its manifest, as an install would leave them.
type Config struct {
	Manifest *manifest.Manifest // nil for none
	Name     string             // the agent's, and so its folder's
	// AsShipped ignores the files that this host has for the agent.
	AsShipped bool
	// Find takes Manifest and Name from the program, for a caller that has not built it.
	Find bool
}

// An Agent can be started and stopped many times, and keeps its state until it
// is closed. It is not safe for concurrent use.
type Agent struct {
	Program Program // zero if attached

	o       Options // with what has been learnt since
	sandbox *sandbox.Sandbox
	socket  *address    // nil unless the agent listens
	hub     *hub        // nil unless it publishes
	names   []pmns.Leaf // none if it must be asked

	// These are of the latest start.
	process *sandbox.Process
	drained <-chan struct{} // closed once all its standard output has been read
	conn    *pmcd.Agent
}

// With opens agent, starts it, and calls use with a client of it. An error carries the agent's log.
func With(ctx context.Context, agent string, o Options, use func(*Agent, *pmcd.Client) error) error {
	a, err := Open(ctx, agent, o)
	if err != nil {
		return err
	}
	c, err := a.Client(ctx, nil)
	if err == nil {
		err = use(a, c)
	}
	return errors.Join(a.Explain(err), a.Close())
}

// Open prepares agent, which is anything that [Build] or [IsAddress] accepts, or hub:PATH.
func Open(ctx context.Context, agent string, o Options) (*Agent, error) {
	box, err := sandbox.New()
	if err != nil {
		return nil, fmt.Errorf("making a folder for the agent: %w", err)
	}
	box.Occupied = o.Occupied
	o.Wait, o.Handshake = cmp.Or(o.Wait, DefaultWait), cmp.Or(o.Handshake, defaultHandshake)
	a := &Agent{o: o, sandbox: box}
	if strings.HasPrefix(agent, hubScheme) || IsAddress(agent) {
		err = a.prepareAddress(ctx, agent)
	} else {
		err = a.prepareProgram(ctx, agent)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// prepareAddress prepares for an agent or a service that someone else starts.
func (a *Agent) prepareAddress(ctx context.Context, agent string) (err error) {
	switch path, isHub := strings.CutPrefix(agent, hubScheme); {
	case isHub && a.o.Hub == HubNever:
		return fmt.Errorf("only pmdactl run and check can act as the hub, as %s asks", agent)
	case len(a.o.Args) > 0 || a.o.Socket != "":
		return fmt.Errorf("the agent at %s is running already, or is started by you, so it takes neither arguments nor --socket", agent)
	case !isHub:
		a.socket, err = parseAddress(agent, ".")
	case path == "":
		return fmt.Errorf("%s lacks the socket's path", agent)
	default:
		path, err = filepath.Abs(path)
		a.hub = a.newHub(path)
	}
	if err == nil {
		a.names, err = a.findNamespace(ctx, false)
	}
	return err
}

// prepareProgram builds the program, and settles its channel, its files, its arguments and its names.
func (a *Agent) prepareProgram(ctx context.Context, agent string) (err error) {
	if a.o.Socket != "" {
		if a.socket, err = parseAddress(a.o.Socket, a.sandbox.WorkDir()); err != nil {
			return err
		}
	}
	if a.o.Hub == HubAlways {
		a.hub = a.newHub(a.sandbox.Path(privateHubSocket))
	}
	if a.Program, err = Build(ctx, agent, a.sandbox.BinDir()); err != nil {
		return err
	}
	if err := a.prepareFiles(); err != nil {
		return err
	}
	// A Go program may or may not use this library. It is asked if its flag for the domain, or the files beside it, depend on that.
	var self *about.Agent
	if a.Program.Language == Go && (a.o.Domain != 0 && a.o.DomainArgs == nil || a.o.Names == nil && a.hasConventionalFiles()) {
		self = a.askOnce(ctx) // Any fault shows again in the next run.
	}
	if err := a.settleFlags(self); err != nil {
		return err
	}
	if a.o.IDsOf != 0 {
		if err := a.sandbox.CopyIDs(a.o.IDsOf, a.o.Domain); err != nil {
			return err
		}
	}
	a.names, err = a.findNamespace(ctx, self == nil)
	return err
}

// prepareFiles lets the program reach its manifest's files, those in its arguments, and itself.
func (a *Agent) prepareFiles() (err error) {
	c := &a.o.Config
	if c.Find {
		c.Name = a.Program.Name
		if c.Manifest, err = manifest.Find(a.Program.Home); err != nil {
			return err
		}
	}
	var first []string
	if c.Manifest != nil {
		if first, err = a.sandbox.Stage(c.Manifest, c.Name, c.AsShipped); err != nil {
			return fmt.Errorf("preparing the agent's own files: %w", err)
		}
	}
	a.o.Args = slices.Concat(first, a.sandbox.LinkArgs(a.o.Args))
	a.Program.Path, err = a.sandbox.MakeRunnable(a.Program.Path)
	return err
}

// settleFlags decides how the program is told its domain, and whether it is waited for.
// Without its own description, PCP's conventions hold.
func (a *Agent) settleFlags(self *about.Agent) error {
	o, flag := &a.o, "-d"
	isScript := a.Program.Language == Python || a.Program.Language == Perl
	if self == nil {
		o.NotReady = o.NotReady || notReadyLine.Match(a.Program.readSibling("Install"))
	}
	switch {
	case isScript && (o.Domain == 0 || o.Names != nil):
		o.DomainArgs = nil
		return nil
	case self != nil && cmp.Or(o.Domain, self.Domain) == self.Domain:
		return nil
	case isScript, self != nil && self.Flags == nil:
		return fmt.Errorf("%s takes no -d flag: change the domain in its source instead", a.Program.Path)
	case self == nil:
		o.Domain = cmp.Or(o.Domain, a.Program.headerDomain())
	case self.Owns(flag):
		flag = "--domain"
	}
	if o.Domain != 0 && o.DomainArgs == nil {
		o.DomainArgs = []string{flag, strconv.Itoa(o.Domain)}
	}
	return nil
}

// Attached reports whether the agent is someone else's process, so that
// stopping it only hangs up.
func (a *Agent) Attached() bool { return a.Program.Path == "" }

// StateDir returns where the agent keeps its ids, unless it chooses elsewhere.
func (a *Agent) StateDir() string { return a.sandbox.StateDir() }

// Close stops the agent and removes its files.
func (a *Agent) Close() error {
	a.Stop()
	return a.sandbox.Remove()
}
