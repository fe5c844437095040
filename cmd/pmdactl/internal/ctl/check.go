package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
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
		Args: agentThenArgs,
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

func (c *checkCommand) run(cmd *cobra.Command, args []string) (err error) {
	for i, name := range c.ignore {
		if c.ignore[i] = strings.TrimSpace(name); !slices.Contains(check.RuleNames(), c.ignore[i]) {
			return usagef("--ignore: there is no rule %q; the rules are %s", name, strings.Join(check.RuleNames(), ", "))
		}
	}
	o := check.Options{Domain: c.Domain, Idle: true, Wait: c.Wait, Timeout: c.Timeout, Attributes: c.attributes()}
	if o.CompareSchema, err = c.loadSchema(cmd); err != nil {
		return err
	}
	return c.with(cmd, args[0], func(a *launch.Agent) error {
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

// A schemaCheck is the part of check that compares with a saved schema, and saves files.
type schemaCheck struct {
	schemaPath, savePath, rulesPath string

	comparison *upgrade.Comparison // nil until the agent's metrics are described
	err        error               // of making the comparison
}

var rulesOfChanges = map[upgrade.Kind]check.Rule{
	upgrade.Added: check.RuleSchemaAdded, upgrade.Removed: check.RuleSchemaRemoved,
	upgrade.Lossless: check.RuleSchemaRewrite, upgrade.Refused: check.RuleSchema,
}

func (s *schemaCheck) addSchemaFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.schemaPath, "schema", "", "compare names and descriptors with this saved `file`")
	f.StringVar(&s.rulesPath, "rules", "", "add the pmlogrewrite rules for the changes since --schema to this `file`")
	f.StringVar(&s.savePath, "save-schema", "", "save names and descriptors in this `file`")
}

// loadSchema returns the function that compares a schema with the saved one, or nil if there is none.
func (s *schemaCheck) loadSchema(cmd *cobra.Command) (func(*check.Schema) []check.Finding, error) {
	if !cmd.Flags().Changed("schema") {
		if s.rulesPath != "" {
			return nil, usagef("--rules needs --schema, to compare with")
		}
		return nil, nil
	}
	in, err := loadRelease(s.schemaPath, s.rulesPath)
	if in.Old == nil || err != nil && !errors.Is(err, fs.ErrNotExist) { // There may be no rules yet.
		return nil, cmp.Or(err, usagef("--schema needs a file"))
	}
	return func(latest *check.Schema) (findings []check.Finding) {
		in.New = latest
		if s.comparison, s.err = upgrade.Compare(in); s.err != nil {
			if s.rulesPath != "" {
				s.err = fmt.Errorf("comparing the metrics, with %s: %w", s.rulesPath, s.err)
			}
			return nil
		}
		for _, c := range s.comparison.Changes {
			findings = append(findings, check.Finding{Rule: rulesOfChanges[c.Kind], Subject: c.Name, Problem: c.Problem()})
		}
		return findings
	}, nil
}

// loadRelease reads the schema and the rules of the last release. Either path may be empty.
func loadRelease(schemaPath, rulesPath string) (in upgrade.Input, err error) {
	if schemaPath != "" {
		if in.Old, err = check.LoadSchema(schemaPath); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: make it with pmdactl check --save-schema", err)
		}
	}
	if rulesPath != "" && err == nil {
		in.Rules, err = os.ReadFile(rulesPath)
	}
	return in, err
}

// saveFiles saves the rules before the schema, as they can no longer be made once that is replaced.
func (s *schemaCheck) saveFiles(cmd *cobra.Command, report *check.Report) error {
	switch {
	case s.err != nil || s.savePath == "" && s.rulesPath == "":
		return s.err
	case report.Schema == nil:
		return errors.New("nothing was saved, as the agent's metrics could not be described")
	case slices.ContainsFunc(report.Findings, check.Finding.IsSchemaBreak):
		return errors.New("nothing was saved: to accept the changes, add --ignore schema")
	}
	if err := s.saveRules(cmd); err != nil || s.savePath == "" {
		return err
	}
	if err := report.Schema.Save(s.savePath); err != nil {
		return fmt.Errorf("saving the schema: %w", err)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Saved the schema in %s.\n", s.savePath)
	return nil
}

func (s *schemaCheck) saveRules(cmd *cobra.Command) error {
	if s.rulesPath == "" {
		return nil
	}
	if s.comparison.Rules == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "No rules are needed, so %s was not written.\n", s.rulesPath)
		return nil
	}
	if err := edit.Write(s.rulesPath, edit.Text(string(s.comparison.Rules))); err != nil {
		return fmt.Errorf("saving the rules: %w", err)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Saved the rules in %s.\n", s.rulesPath)
	return nil
}
