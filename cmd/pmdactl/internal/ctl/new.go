package ctl

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/scaffold"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

type newCommand struct {
	trial     // of the agent that --from names
	from, lib string
}

func newNewCommand() *cobra.Command {
	var c newCommand
	cmd := &cobra.Command{
		Use:   "new NAME [--from AGENT [-- ARGS...]]",
		Short: "Write a new agent, with a test and a README",
		Long: `New writes a Go module in the folder NAME, with an agent that builds and a test
that passes. It needs Go, but no PCP.

The agent gets a domain that PCP leaves free, and that this host neither uses nor
registers. The module uses the library that this pmdactl came from.

With --from, the module is the start of a port. New runs that agent, which may be
in any language, and declares all its metrics with their ids, types, units, labels
and help. The module keeps its domain. Only the reading is left to write.

` + trialHelp,
		Example: `  pmdactl new acme
  pmdactl new acme --domain 400
  pmdactl new acme --lib ~/src/pmda
  pmdactl new zswap --from /var/lib/pcp/pmdas/zswap`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              c.run,
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&c.lib, "lib", "", "use the checkout of this library at `PATH`")
	cmd.Flags().StringVar(&c.from, "from", "", "declare the metrics of this `AGENT`; the flags below say how to run it")
	c.addFlags(cmd)
	cmd.Flags().Lookup("domain").Usage = "give the agent this domain `number`, with or without --from"
	cobra.CheckErr(cmd.MarkFlagDirname("lib"))
	return cmd
}

func (c *newCommand) run(cmd *cobra.Command, args []string) error {
	dir, err := c.parseName(cmd, args)
	if err != nil {
		return err
	}
	if err := scaffold.CheckDir(dir); err != nil {
		return err
	}
	libraries := scaffold.Libraries(release)
	if c.lib != "" {
		lib, err := scaffold.Local(c.lib)
		if err != nil {
			return usagef("--lib: %w", err)
		}
		libraries = []scaffold.Library{lib}
	}
	m := scaffold.Module{Name: filepath.Base(dir)}
	if cmd.Flags().Changed("from") {
		err = c.planPort(cmd, &m)
	} else {
		err = c.planStarter(cmd, &m)
	}
	if err != nil {
		return err
	}
	lib, err := scaffold.Write(cmd.Context(), dir, m, libraries)
	if errors.Is(err, scaffold.ErrLibrary) && c.lib == "" {
		return fmt.Errorf("%w\nPoint --lib at a checkout of the library, or at the src folder of a release archive", err)
	} else if err != nil {
		return err
	}
	if !filepath.IsAbs(dir) && !strings.HasPrefix(dir, "..") {
		dir = "./" + dir
	}
	if m.Port != nil {
		printPort(cmd, dir, m, lib)
		return nil
	}
	cmd.Printf(`Wrote %[1]s with the domain %[2]d, using %[3]v. Next:
  go test -C %[1]s
  pmdactl run %[1]s
  pmdactl install %[1]s
`, agentdir.Quote(dir), m.Domain, lib)
	return nil
}

// parseName checks the command line, and returns the module's folder.
func (c *newCommand) parseName(cmd *cobra.Command, args []string) (dir string, err error) {
	names, agentArgs := splitAtDash(cmd, args)
	if err = oneName(cmd, names); err == nil {
		dir = filepath.Clean(names[0])
		err = agentdir.CheckName(filepath.Base(dir))
	}
	if !cmd.Flags().Changed("from") {
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if f.Name != "domain" && f.Name != "lib" {
				err = fmt.Errorf("--%s says how to run the agent of --from, which is missing", f.Name)
			}
		})
		if len(agentArgs) > 0 {
			err = errors.New("the arguments after -- are for the agent of --from, which is missing")
		}
	}
	if err != nil {
		return "", usageError{err}
	}
	return dir, nil
}

// planStarter chooses the domain, and warns of clashes with this host's agents.
func (c *newCommand) planStarter(cmd *cobra.Command, m *scaffold.Module) (err error) {
	conf, _ := pcpconf.Load() // Without a PCP, every name and domain is free.
	site := install.NewSite(conf.Get)
	if m.Domain = c.Domain; m.Domain == 0 {
		m.Domain, err = site.FreeDomain(m.Name)
	} else if holder := site.Holder(m.Domain); holder != "" && !strings.EqualFold(holder, m.Name) {
		cmd.PrintErrf("Warning: on this host the domain %d belongs to %s.\n", m.Domain, holder)
	}
	if slices.Contains(site.Names(), m.Name) {
		cmd.PrintErrf("Warning: this host's pmcd already has an agent named %s.\n", m.Name)
	}
	return err
}

// planPort runs the agent of --from, and gives m its domain and its declarations.
func (c *newCommand) planPort(cmd *cobra.Command, m *scaffold.Module) error {
	return c.with(cmd, c.from, func(a *launch.Agent) error {
		client, id, err := c.identify(cmd.Context(), a)
		if err != nil {
			return err
		}
		m.Domain = check.NewSchema(id.Metrics).Domain // A few of its names may lead to other domains.
		inv, err := inventory.Read(cmd.Context(), client, m.Domain, id.Metrics)
		if err == nil {
			m.Port, err = scaffold.NewPort(inv)
		}
		if err == nil && id.Name != m.Name {
			m.Port.Notes = append(m.Port.Notes, fmt.Sprintf("the label agent is now %q, and was %q", m.Name, id.Name))
		}
		return a.Explain(err)
	})
}

func printPort(cmd *cobra.Command, dir string, m scaffold.Module, lib scaffold.Library) {
	cmd.Printf("Wrote %s with the domain %d, using %v. Metrics declared: %d.\n", agentdir.Quote(dir), m.Domain, lib, m.Port.Metrics)
	for _, note := range m.Port.Notes {
		cmd.Printf("Note: %s.\n", view.Escape(note))
	}
	cmd.Printf(`The help text was taken from %[1]s, and is under that agent's licence.
Next, fill in the functions of %[2]s. Then:
  pmdactl run %[3]s
  pmdactl check %[3]s --schema %[4]s
`, agentdir.Quote(cmd.Flag("from").Value.String()), agentdir.Quote(filepath.Join(dir, "read.go")),
		agentdir.Quote(dir), agentdir.Quote(filepath.Join(dir, scaffold.SchemaFile)))
}
