package ctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
)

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
	var in upgrade.Input
	var err error
	if in.Old, err = loadSchema(s.schemaPath); err != nil {
		return nil, err
	}
	if s.rulesPath != "" {
		if in.Rules, err = os.ReadFile(s.rulesPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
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

func loadSchema(path string) (*check.Schema, error) {
	schema, err := check.LoadSchema(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: make it with pmdactl check --save-schema", err)
	}
	return schema, err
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
