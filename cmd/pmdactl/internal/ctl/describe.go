package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// A describer works out what pmcd must be told about AGENT, for install and
// package. What the flags leave open, a trial run of the agent tells.
type describer struct {
	name, pmnsFile string
	manifestPath   string
	domain         int
	roots          []string
	notReady       bool
	wait           time.Duration
	static         bool // list every name, and gather the help

	pmnsNames []pmns.Leaf // those of pmnsFile
	target    string      // a program's path, or a service's address
	program   launch.Program
	config    launch.Config
	occupied  sandbox.Addresses // by the running version of the agent
}

func (d *describer) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.VarP(domainFlag(&d.domain), "domain", "d", "use domain `N` in place of the agent's own")
	f.StringVar(&d.name, "name", "", "call the agent `NAME` in place of its own")
	f.StringSliceVar(&d.roots, "root", nil, "hand the agent all metrics below `NAME` (repeatable; default: those it has)")
	f.StringVar(&d.pmnsFile, "pmns", "", "take the metric names from this namespace `FILE`")
	f.BoolVar(&d.notReady, "notready", false, "the agent tells pmcd when it is ready")
	addWaitFlag(cmd, &d.wait, "the agent to start")
	f.StringVar(&d.manifestPath, "manifest", "", "read the manifest from `FILE` (default: "+manifest.FileName+" beside AGENT)")
	cmd.MarkFlagsMutuallyExclusive("root", "pmns")
}

// agentThenArgs accepts AGENT, and the agent's own arguments after --.
func agentThenArgs(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return errors.New("name the agent: a Go package folder such as '.', or an executable")
	case len(args) > 1 && dash != 1:
		return fmt.Errorf("unexpected %q: arguments for the agent follow --", args[1])
	}
	return nil
}

// withProgram checks the flags, builds the agent if it is source, and calls use with a temporary folder.
func (d *describer) withProgram(cmd *cobra.Command, agent string, use func(dir string) error) (err error) {
	if err := agentdir.CheckName(d.name); err != nil && cmd.Flags().Changed("name") {
		return usageError{err}
	}
	if d.pmnsFile != "" {
		if d.pmnsNames, err = pmns.Load(d.pmnsFile, pmns.Options{Domain: cmp.Or(d.domain, 1)}); len(d.pmnsNames) == 0 || err != nil {
			return cmp.Or(err, fmt.Errorf("%s has no metric names", d.pmnsFile))
		}
	}
	dir, removeDir, err := sandbox.TempDir()
	if err != nil {
		return err
	}
	defer func() { _ = removeDir() }() // The next run removes what is left.
	if d.target = agent; !launch.IsAddress(agent) {
		if d.program, err = launch.Build(cmd.Context(), agent, dir); err != nil {
			return err
		}
		d.target = d.program.Path
	}
	return use(dir)
}

// describe returns the agent as it is with args. Its Domain is the built-in one, or 0 if --domain hides that.
func (d *describer) describe(ctx context.Context, args []string) (a agentdir.Agent, err error) {
	a = agentdir.Agent{
		Name: d.name, Roots: d.roots, Names: slices.Concat(pmns.Roots(d.roots), d.pmnsNames),
		Program: d.program.Path, Args: args, Manifest: d.config.Manifest, Kind: pmcdconf.Pipe, NotReady: d.notReady,
		LongFlags: d.program.Language == launch.Go,
	}
	if d.program.Interpreter != "" {
		a.Interpreter = []string{d.program.Interpreter}
	}
	if a.Program == "" {
		if a.Kind, a.Addr, err = parseChannel(d.target); err != nil {
			return a, err
		}
	}
	if a.Name != "" && d.domain != 0 && len(a.Names) > 0 && !d.static {
		return a, nil
	}
	err = d.trial(ctx, &a)
	switch {
	case errors.Is(err, launch.ErrNoNames):
		err = fmt.Errorf("%w\nIf its metrics come later, describe it with --name, --domain and --root", err)
	case err != nil && ctx.Err() == nil && a.Program != "" && !d.static:
		err = fmt.Errorf("%w\nThat was a trial run, to learn the agent's names. If it cannot run here, skip the trial with --name, --domain and --root", err)
	}
	return a, err
}

// trial runs the agent, or attaches to it, and fills in what a lacks.
func (d *describer) trial(ctx context.Context, a *agentdir.Agent) error {
	o := launch.Options{Args: a.Args, PMNS: d.pmnsFile, NotReady: d.notReady, Wait: d.wait, Occupied: d.occupied, Config: d.config}
	if d.program.Language == launch.Other {
		o.Domain = d.domain // Its namespace file may need a number for its symbol.
	}
	return launch.With(ctx, d.target, o, func(agent *launch.Agent, c *pmcd.Client) error {
		id, err := agent.Identify(ctx, c)
		if err != nil {
			return err
		}
		if a.Program == "" && d.domain != 0 && d.domain != id.Domain {
			return fmt.Errorf("the service has the domain %d, which --domain cannot change; change it in the service", id.Domain)
		}
		a.Name, a.NotReady = cmp.Or(a.Name, id.Name), id.NotReady && a.Program != ""
		if id.Self != nil {
			a.LongFlags, a.OwnsFlagD = id.Self.Flags != nil, id.Self.Owns("-d")
		}
		if o.Domain == 0 {
			a.Domain = id.Domain
		}
		if d.static {
			return d.describeStatic(ctx, a, c, id)
		}
		if len(a.Names) == 0 {
			a.Names = id.Names
		}
		a.Inventory, err = recording.NewInventory(ctx, c, id.Metrics)
		return err
	})
}

// describeStatic gives a the help of each metric and, unless it has a namespace file, the name too.
func (d *describer) describeStatic(ctx context.Context, a *agentdir.Agent, c *pmcd.Client, id launch.Identity) error {
	for _, m := range id.Metrics {
		if d.pmnsFile == "" && m.Desc.PMID != pcp.NullPMID {
			a.Names = append(a.Names, pmns.Leaf{Name: m.Name, Cluster: m.Desc.PMID.Cluster(), Item: m.Desc.PMID.Item()})
		}
	}
	inv, err := inventory.Read(ctx, c, id.Domain, id.Metrics)
	if err == nil {
		a.Help = agentdir.Topics(inv, cmp.Or(d.domain, id.Domain))
	}
	return err
}

// parseChannel reads unix:PATH, inet:PORT, ipv6:PORT or the path of a socket.
func parseChannel(address string) (pmcdconf.Kind, string, error) {
	kind, addr, err := launch.SplitAddress(address)
	if err != nil {
		return "", "", usageError{err}
	}
	if pmcdconf.Kind(kind) == pmcdconf.Unix {
		addr, err = filepath.Abs(addr)
	}
	return pmcdconf.Kind(kind), addr, err
}

// loadManifest sets the manifest of the prepared agent, if it has one.
func (d *describer) loadManifest() (err error) {
	switch {
	case d.program.Path == "" && d.manifestPath != "":
		return usagef("a running service takes no --manifest")
	case d.manifestPath != "":
		d.config.Manifest, err = manifest.Load(d.manifestPath)
	case d.program.Path != "":
		d.config.Manifest, err = manifest.Find(d.program.Home)
	}
	d.config.Name = cmp.Or(d.name, d.program.Name)
	return err
}
