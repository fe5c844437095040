package ctl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/status"
)

type installCommand struct {
	describer
	options   install.Options
	socket    string
	pipe      bool
	rulesPath string
	record    recordFlags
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
arguments stay unless you give new ones; a bare -- clears the arguments. An upgrade
shows how the metrics change. It keeps recording going and archives mergeable,
and refuses a change with which it cannot.

The PCP is the one that pcp.conf describes. PCP_CONF, PCP_DIR, PMCD_SOCKET and
PMCD_PORT choose another.`,
		Example: `  pmdactl install ./acme
  pmdactl install ./acme --record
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
	f.BoolVar(&c.options.AllowChanges, "allow-changes", false, "upgrade even if old and new archives can then not be merged")
	f.StringVar(&c.rulesPath, "rules", "", "also take over the rewrite rules in `FILE`, from check --rules")
	c.record.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("socket", "pipe")
	return cmd
}

func addChangeFlags(cmd *cobra.Command, o *install.Options) {
	cmd.Flags().BoolVarP(&o.DryRun, "dry-run", "n", false, "show the changes, and make none")
	cmd.Flags().BoolVar(&o.Offline, "offline", false, "change only the files, as when building an image")
}

func (c *installCommand) run(cmd *cobra.Command, args []string) error {
	if launch.IsAddress(args[0]) && (len(args) > 1 || c.socket != "" || c.pipe) {
		return usagef("the service at %s is running already, so it takes no arguments, --socket or --pipe", args[0])
	}
	record, err := c.record.request(cmd)
	if err != nil {
		return usageError{err}
	}
	c.options.Record, c.options.Timeout, c.options.Out = record, c.wait, cmd.OutOrStdout()
	site, err := openSite()
	if err == nil && !c.options.DryRun {
		err = site.CheckWritable() // This comes before a build that would be wasted.
	}
	if err != nil {
		return err
	}
	return c.withProgram(cmd, args[0], func(string) error { return c.install(cmd, site, args[1:]) })
}

func (c *installCommand) install(cmd *cobra.Command, site *install.Site, args []string) (err error) {
	if c.rulesPath != "" {
		c.options.ShippedRules, err = os.ReadFile(c.rulesPath)
	}
	if err := cmp.Or(c.loadManifest(), err); err != nil {
		return err
	}
	if m := c.config.Manifest; m != nil && m.Replace {
		c.options.Force = true
	}
	if err := site.Recover(cmd.Context(), c.options); err != nil {
		return err
	}
	a, err := c.describeUpgrade(cmd, site, args)
	if err == nil && c.socket != "" {
		a.Kind, a.Addr, err = parseChannel(c.socket)
	}
	if err == nil {
		err = site.Install(cmd.Context(), a, c.domain, c.options)
	}
	if err == nil && !c.options.DryRun && !c.options.Offline {
		status.WarnOfDown(cmd.Context(), cmd.OutOrStdout(), site, a.Name)
	}
	return withEmptySecrets(err, c.config.Manifest, site.ConfigDir(cmp.Or(a.Name, c.config.Name)))
}

// describeUpgrade describes the agent, with what the command line leaves unsaid taken from its last install.
func (c *installCommand) describeUpgrade(cmd *cobra.Command, site *install.Site, args []string) (agentdir.Agent, error) {
	if c.program.Path == "" {
		return c.describe(cmd.Context(), args)
	}
	// Only a trial run tells the name for sure, but it may need the installed arguments.
	// So the first is run as an upgrade of the agent that the file's name suggests.
	name := cmp.Or(c.name, c.program.Name)
	a, kept, err := c.describeAs(cmd, site, name, args)
	if a.Name != "" && a.Name != name {
		if len(kept) > 0 { // Those belong to another agent, and may have changed the name.
			a, kept, err = c.describeAs(cmd, site, "", args)
		}
		if _, found, readErr := site.Installed(a.Name); found || readErr != nil || c.config.Manifest != nil {
			a, kept, err = c.describeAs(cmd, site, a.Name, args)
		}
	}
	for _, what := range kept {
		cmd.Printf("Keeping %s\n", what)
	}
	if old, _, _ := site.Installed(a.Name); err == nil && len(old.Args) > 0 && !slices.Equal(old.Args, a.Args) {
		cmd.Printf("Replacing the former arguments: %s\n", agentdir.Join(old.Args))
	}
	return a, err
}

// describeAs describes the agent as an upgrade of the named one, if that is installed. It says what it kept.
func (c *installCommand) describeAs(cmd *cobra.Command, site *install.Site, name string, args []string) (a agentdir.Agent, kept []string, err error) {
	old, found, err := site.Installed(name)
	if err != nil {
		return a, nil, err
	}
	d := c.describer
	d.config.Name, d.config.Manifest = cmp.Or(name, d.config.Name), cmp.Or(d.config.Manifest, old.Manifest)
	d.occupied = site.Occupied(name, d.program.Path)
	if cmd.ArgsLenAtDash() < 0 && len(old.Args) > 0 {
		args, kept = old.Args, append(kept, "the arguments: "+agentdir.Join(old.Args))
	}
	if len(d.roots) == 0 && d.pmnsFile == "" && len(old.Roots) > 0 {
		d.roots, kept = old.Roots, append(kept, "--root "+strings.Join(old.Roots, ","))
	}
	a, err = d.describe(cmd.Context(), args)
	if err != nil && found && !d.occupied.IsZero() && cmd.Context().Err() == nil {
		// The trial may have failed only because it was cut off from the network, or could not be.
		cmd.Println("Warning: the new agent cannot run beside the installed one, so it gets that one's names.")
		a.Name, a.Domain, a.NotReady, a.OwnsFlagD, err = name, 0, a.NotReady || old.NotReady, old.OwnsFlagD, nil
		if len(a.Names) == 0 {
			a.Names = old.Names
		}
	}
	if found && old.Kind != pmcdconf.Pipe && !c.pipe {
		a.Kind, a.Addr = old.Kind, old.Addr
	}
	return a, kept, err
}

// withEmptySecrets adds to an install's failure the secrets that the agent may have lacked.
func withEmptySecrets(err error, m *manifest.Manifest, configDir string) error {
	if err == nil || m == nil {
		return err
	}
	var empty []string
	for _, name := range m.Secrets {
		if path := filepath.Join(configDir, name); isEmpty(path) && isEmpty(m.Source(name)) {
			empty = append(empty, path)
		}
	}
	if len(empty) == 0 {
		return err
	}
	return fmt.Errorf("%w\nIf the agent lacks a secret, put that in %s", err, strings.Join(empty, " or "))
}

func isEmpty(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Size() == 0
}
