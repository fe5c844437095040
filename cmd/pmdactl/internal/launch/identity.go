package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// ErrNoNames is the error for an agent whose metrics cannot be found.
var ErrNoNames = errors.New("the agent lists no metrics: register some or, if its names are static, give its namespace file with --pmns")

// An Identity is what a trial run tells about an agent.
type Identity struct {
	Name     string // as it says, or its "agent" label, or else from its file's name
	Domain   int
	Names    []pmns.Leaf // for pmcd's namespace
	Metrics  []pmcd.Metric
	NotReady bool         // its line in pmcd.conf needs this keyword
	Self     *about.Agent // nil for a foreign agent
}

// askOnce runs the program just to have it describe itself. It returns nil if that fails, and keeps no log of the run.
func (a *Agent) askOnce(ctx context.Context) (self *about.Agent) {
	if c, err := a.Client(ctx, nil); err == nil {
		self, _ = c.About(ctx, 0)
	}
	a.Stop()
	a.sandbox.ClearLog()
	return self
}

// Identify asks the running agent who it is, through a client of it.
func (a *Agent) Identify(ctx context.Context, c *pmcd.Client) (id Identity, err error) {
	if id.Metrics, err = c.Metrics(ctx, ""); err != nil {
		return id, err
	}
	if id.Self, err = c.About(ctx, a.o.Domain); err != nil && !pmcd.IsRefusal(err) { // A foreign agent may say "try again" to anything.
		return id, err
	}
	known := slices.IndexFunc(id.Metrics, func(m pmcd.Metric) bool { return m.Desc.PMID != pcp.NullPMID })
	if known < 0 {
		return id, ErrNoNames
	}
	self := id.Self
	if self == nil {
		if self, err = a.describeForeign(ctx, c, id.Metrics, id.Metrics[known].Desc.PMID); err != nil {
			return id, err
		}
	}
	id.Name, id.Domain, id.NotReady, id.Names = self.Name, self.Domain, self.NotReady || a.o.NotReady, a.names
	if len(id.Names) == 0 {
		id.Names = pmns.Roots(self.Roots)
	}
	return id, nil
}

// Flags returns the flags of an identified program, for its reference. A default that comes from our environment
// may be a secret, so this stops the program and asks it again without that. One that needs it shows no defaults.
func (a *Agent) Flags(ctx context.Context, id Identity) []about.Flag {
	if id.Self == nil || id.Self.Flags == nil || a.Attached() {
		return nil
	}
	a.Stop()
	a.sandbox.Environ = proc.PCPEnviron()
	self := a.askOnce(ctx)
	flags := slices.Clone(cmp.Or(self, id.Self).Flags)
	for i, f := range flags {
		if self == nil {
			f.Usage, _, _ = strings.Cut(f.Usage, " (default ")
		}
		flags[i].Usage = a.sandbox.Unexpand(f.Usage)
	}
	return flags
}
