package ctl

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

type installCommand struct {
	describer
	options install.Options
	socket  string
	pipe    bool
}

func newInstallCommand() *cobra.Command {
	var c installCommand
	cmd := &cobra.Command{
		Use:   "install AGENT [flags] [-- AGENT-ARGS...]",
		Short: "Add an agent to pmcd, or upgrade it",
		Long: `Install copies AGENT into PCP's agents folder, adds it to pmcd.conf and the
namespace, reloads pmcd and fetches the new metrics. If that fails, it shows the
agent's log and undoes every change.

AGENT is a Go package folder, an executable, or the address of a service that is
listening already: unix:PATH, inet:PORT or ipv6:PORT.

Installing again upgrades and restarts the agent. Its domain, socket, roots and
arguments stay unless you give new ones; a bare -- clears the arguments.

The PCP is the one that pcp.conf describes. PCP_CONF, PCP_DIR, PMCD_SOCKET and
PMCD_PORT choose another.`,
		Example: `  pmdactl install ./acme
  pmdactl install ./acme --dry-run
  pmdactl install ./acme --domain 400 -- -broker localhost:7000
  pmdactl install ./acme --socket unix:/run/pcp/acme.socket
  pmdactl install unix:/run/web/pmda.sock
  pmdactl install ./pmdaopenmetrics --replace`,
		Args: agentThenArgs,
		RunE: c.run,
	}
	c.addFlags(cmd)
	addChangeFlags(cmd, &c.options)
	f := cmd.Flags()
	f.StringVar(&c.socket, "socket", "", "have pmcd start the agent and reach it at `ADDRESS`, not on a pipe")
	f.BoolVar(&c.pipe, "pipe", false, "move an installed socket agent back to a pipe")
	f.BoolVar(&c.options.Force, "replace", false, "take the place of another agent of the same name, until yours is removed")
	cmd.MarkFlagsMutuallyExclusive("socket", "pipe")
	return cmd
}

func addChangeFlags(cmd *cobra.Command, o *install.Options) {
	cmd.Flags().BoolVarP(&o.DryRun, "dry-run", "n", false, "show the changes, and make none")
	cmd.Flags().BoolVar(&o.Offline, "offline", false, "change only the files, as when building an image")
}

func openSite() (*install.Site, error) {
	conf, err := pcpconf.Load()
	if err != nil {
		return nil, fmt.Errorf("%w\nSet PCP_CONF to a readable pcp.conf", err)
	}
	return install.NewSite(conf.Get), nil
}

// agentStarter returns the user who must start a trial run for it to be like
// one under pmcd, or nil if that is this process's.
func agentStarter() *syscall.Credential {
	conf, _ := pcpconf.Load() // It is usable whatever the error.
	return install.NewSite(conf.Get).AgentStarter()
}

func (c *installCommand) run(cmd *cobra.Command, args []string) error {
	if launch.IsAddress(args[0]) && (len(args) > 1 || c.socket != "" || c.pipe) {
		return usagef("the service at %s is running already, so it takes no arguments, --socket or --pipe", args[0])
	}
	c.options.Timeout, c.options.Out = c.wait, cmd.OutOrStdout()
	site, err := openSite()
	if err == nil && !c.options.DryRun {
		err = site.CheckWritable() // This comes before a build that would be wasted.
	}
	if err != nil {
		return err
	}
	dir, removeDir, err := launch.TempDir()
	if err != nil {
		return err
	}
	defer func() { _ = removeDir() }() // The next run removes what is left.
	if err := c.prepare(cmd, args[0], dir); err != nil {
		return err
	}
	if err := site.Recover(cmd.Context(), c.options); err != nil {
		return err
	}
	a, err := c.describeUpgrade(cmd, site, args[1:])
	if err == nil && c.socket != "" {
		a.Kind, a.Addr, err = parseChannel(c.socket)
	}
	if err != nil {
		return err
	}
	return site.Install(cmd.Context(), a, c.domain, c.options)
}

// describeUpgrade describes the agent, with what the command line leaves unsaid taken from its last install.
func (c *installCommand) describeUpgrade(cmd *cobra.Command, site *install.Site, args []string) (agentdir.Agent, error) {
	a, _, trialErr := c.describe(cmd.Context(), args)
	if a.Program == "" {
		return a, trialErr
	}
	// An agent that needs its arguments has failed the trial, and only its file tells its name.
	old, found, err := site.Installed(cmp.Or(a.Name, c.program.Name))
	if !found {
		return a, cmp.Or(trialErr, err)
	}
	keepArgs := cmd.ArgsLenAtDash() < 0 && len(old.Args) > 0
	if keepArgs {
		args = old.Args
		cmd.Printf("Keeping the arguments: %s\n", agentdir.Join(args))
	}
	keepRoots := len(c.roots) == 0 && c.pmnsFile == "" && len(old.Roots) > 0
	if keepRoots {
		c.roots = old.Roots
		cmd.Printf("Keeping --root %s\n", strings.Join(c.roots, ","))
	}
	if keepArgs || keepRoots {
		a, _, trialErr = c.describe(cmd.Context(), args)
	}
	if old.Kind != pmcdconf.Pipe && !c.pipe {
		a.Kind, a.Addr = old.Kind, old.Addr
	}
	return a, trialErr
}
