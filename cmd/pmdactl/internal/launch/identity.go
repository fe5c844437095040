package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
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

// askIfInDoubt runs a Go program just to have it describe itself, if how to start it depends on
// that. It returns nil otherwise, or if the program does not. Any fault shows again in the next run.
func (a *Agent) askIfInDoubt(ctx context.Context) (self *about.Agent) {
	inDoubt := a.o.Domain != 0 && a.o.DomainArgs == nil || a.o.Names == nil && a.hasConventionalFiles()
	if a.Program.Language != Go || !inDoubt {
		return nil
	}
	if c, err := a.Client(ctx, nil); err == nil {
		self, _ = c.About(ctx, 0)
	}
	a.Stop()
	a.sandbox.ClearLog()
	return self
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

// Identify asks the running agent who it is, through a client of it.
func (a *Agent) Identify(ctx context.Context, c *pmcd.Client) (id Identity, err error) {
	if id.Metrics, err = c.Metrics(ctx, ""); err != nil {
		return id, err
	}
	if id.Self, err = a.askAbout(ctx, c); err != nil {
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

// describeForeign works from the agent's metrics and labels. First is the id of one of them.
func (a *Agent) describeForeign(ctx context.Context, c *pmcd.Client, metrics []pmcd.Metric, first pcp.PMID) (*about.Agent, error) {
	self := &about.Agent{Domain: first.Domain(), NotReady: a.conn.Stats().UnaskedReady}
	for _, m := range metrics {
		if root, _, _ := strings.Cut(m.Name, "."); !slices.Contains(self.Roots, root) {
			self.Roots = append(self.Roots, root)
		}
	}
	self.Name = cmp.Or(a.Program.Name, self.Roots[0])
	sets, err := c.Labels(ctx, pcp.Subject{Level: pcp.LevelDomain, PMID: first})
	if pmcd.IsDrop(err) {
		return nil, err
	}
	for _, set := range sets {
		for _, label := range set.Labels() {
			if label.Name() == "agent" {
				self.Name = cmp.Or(label.Text(), self.Name)
			}
		}
	}
	return self, nil
}

// askAbout returns what the running agent says of itself, or nil if it is foreign.
func (a *Agent) askAbout(ctx context.Context, c *pmcd.Client) (*about.Agent, error) {
	self, err := c.About(ctx, a.o.Domain)
	if pmcd.IsRefusal(err) {
		return nil, nil // A foreign agent may say "try again" to anything.
	}
	if self != nil {
		for i, f := range self.Flags {
			self.Flags[i].Usage = a.sandbox.Unexpand(f.Usage)
		}
	}
	return self, err
}
