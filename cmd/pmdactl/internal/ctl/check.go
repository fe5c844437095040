package ctl

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/check"
)

type checkCommand struct {
	trial
	schemaCheck
	ignore            []string
	strict, all, json bool
}

func newCheckCommand() *cobra.Command {
	var c checkCommand
	cmd := &cobra.Command{
		Use:   "check AGENT [-- ARGS...]",
		Short: "Test an agent for what pmcd and pmlogger need",
		Long: `Check tests an agent in any language: its handshake, the order and form of its
answers, its names, descriptors, values, instances, labels, help and units, and
whether its ids survive a restart. It stores nothing. Each finding says how to
fix it, and errors give exit status 1.

` + trialHelp + "\n\n" + hubHelp,
		Example: `  pmdactl check ./acme
  pmdactl check ./acme --save-schema schema.json    # at a release
  pmdactl check ./acme --schema schema.json         # in CI: would archives break?
  pmdactl check ./acme --schema schema.json --rules acme.conf
  pmdactl check ./acme --strict --ignore units
  pmdactl check /var/lib/pcp/pmdas/simple/pmdasimple.python`,
		RunE: c.run,
	}
	f := cmd.Flags()
	f.SortFlags = false
	c.addSchemaFlags(cmd)
	f.BoolVar(&c.strict, "strict", false, "fail on warnings too")
	f.StringSliceVar(&c.ignore, "ignore", nil, "leave out the findings of these `rules`")
	f.BoolVar(&c.all, "all", false, "show every finding, not ten for each rule")
	f.BoolVar(&c.json, "json", false, "print the report as JSON")
	c.addFlags(cmd)
	c.addHubFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("ignore", cobra.FixedCompletions(check.RuleNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, args []string) error {
	agent, err := c.parseOne(cmd, args)
	if err != nil {
		return err
	}
	for i, name := range c.ignore {
		if c.ignore[i] = strings.TrimSpace(name); !slices.Contains(check.RuleNames(), c.ignore[i]) {
			return usagef("--ignore: there is no rule %q; the rules are %s", name, strings.Join(check.RuleNames(), ", "))
		}
	}
	o := check.Options{Domain: c.Domain, Idle: true, Wait: c.Wait, Timeout: c.Timeout, Attributes: c.attributes()}
	if o.CompareSchema, err = c.loadSchema(cmd); err != nil {
		return err
	}
	return c.with(cmd, agent, func(a *launch.Agent) error {
		o.NoRestart, o.StateDir = a.Attached(), a.StateDir()
		report, err := check.Run(cmd.Context(), a, o)
		if err != nil {
			return err
		}
		report.Ignore(c.ignore)
		if c.json {
			err = view.PrintReportJSON(cmd.OutOrStdout(), report)
		} else {
			err = view.PrintReport(cmd.OutOrStdout(), report, c.all)
		}
		verdict := c.verdict(report)
		if verdict == nil {
			printWarnings(cmd, a)
		}
		return errors.Join(err, c.saveFiles(cmd, report), a.WithLog(verdict))
	})
}

func (c *checkCommand) verdict(report *check.Report) error {
	switch {
	case report.Count(check.Error) > 0:
		return errors.New("the agent has errors")
	case c.strict && report.Count(check.Warning) > 0:
		return errors.New("the agent has warnings, and --strict is set")
	}
	return nil
}
