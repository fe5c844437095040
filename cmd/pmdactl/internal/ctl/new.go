package ctl

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/scaffold"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

type newCommand struct {
	domain int
	lib    string
}

func newNewCommand() *cobra.Command {
	var c newCommand
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Write a new agent, with a test and a README",
		Long: `New writes a Go module in the folder NAME, with an agent that builds and a test
that passes. It needs Go, but no PCP.

The agent gets a domain that PCP leaves free, and that this host neither uses nor
registers. The module uses the library that this pmdactl came from.`,
		Example: `  pmdactl new acme
  pmdactl new acme --domain 400
  pmdactl new acme --lib ~/src/pmda`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              c.run,
	}
	cmd.Flags().IntVarP(&c.domain, "domain", "d", 0, "give the agent the domain `N`")
	cmd.Flags().StringVar(&c.lib, "lib", "", "use the checkout of this library at `PATH`")
	cobra.CheckErr(cmd.MarkFlagDirname("lib"))
	return cmd
}

func (c *newCommand) run(cmd *cobra.Command, args []string) error {
	dir := filepath.Clean(args[0])
	m := scaffold.Module{Name: filepath.Base(dir)}
	err := agentdir.CheckName(m.Name)
	if err != nil {
		return usageError{err}
	}
	conf, _ := pcpconf.Load() // without a PCP, every name and domain is free
	site := install.NewSite(conf.Get)
	if m.Domain, err = c.chooseDomain(cmd, site, m.Name); err != nil {
		return err
	}
	if slices.Contains(site.Names(), m.Name) {
		cmd.PrintErrf("Warning: this host's pmcd already has an agent named %s.\n", m.Name)
	}
	libraries := scaffold.Libraries(release)
	if c.lib != "" {
		lib, err := scaffold.Local(c.lib)
		if err != nil {
			return usagef("--lib: %w", err)
		}
		libraries = []scaffold.Library{lib}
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
	cmd.Printf(`Wrote %[1]s with the domain %[2]d, using %[3]v. Next:
  go test -C %[1]s
  pmdactl run %[1]s
  pmdactl install %[1]s
`, agentdir.Quote(dir), m.Domain, lib)
	return nil
}

func (c *newCommand) chooseDomain(cmd *cobra.Command, site *install.Site, name string) (int, error) {
	if !cmd.Flags().Changed("domain") {
		return site.FreeDomain(name)
	}
	if err := agentdir.CheckDomain(c.domain); err != nil {
		return 0, usageError{err}
	}
	if holder := site.Holder(c.domain); holder != "" && !strings.EqualFold(holder, name) {
		cmd.PrintErrf("Warning: on this host the domain %d belongs to %s.\n", c.domain, holder)
	}
	return c.domain, nil
}
