package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/packaging"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/reference"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// gather runs the agent, and returns what its packages hold besides programs. It fills in the defaults of meta.
func (c *packageCommand) gather(cmd *cobra.Command, meta *packaging.Metadata) (packaging.Agent, error) {
	c.config.Manifest, c.config.AsShipped = &meta.Manifest, true
	a, err := c.describe(cmd.Context(), nil)
	if a.Domain = cmp.Or(c.domain, a.Domain); err == nil {
		err = a.Validate()
	}
	if err != nil {
		return packaging.Agent{}, explainForeign(err)
	}
	meta.Package = cmp.Or(meta.Package, packaging.DefaultName(a.Name))
	meta.Description = cmp.Or(meta.Description, a.Name+" metrics for Performance Co-Pilot")
	content := packaging.Agent{Name: a.Name, FileName: a.Executable(), Flags: c.installFlags(a, meta.Record)}
	if len(c.roots) == 0 && (c.pmnsFile != "" || c.program.Language == launch.Other) { // It cannot tell its names itself.
		content.PMNS = []byte(pmns.Format(a.Leaves()))
	}
	if c.selinuxPath != "" {
		if content.SELinux, err = textfile.Read(c.selinuxPath); err != nil {
			return content, err
		}
	}
	c.config.Name = a.Name
	options := launch.Options{Config: c.config, Domain: a.Domain, DomainArgs: a.DomainArgs(), Names: a.Leaves(), NotReady: a.NotReady, Wait: c.wait}
	var id launch.Identity
	err = launch.With(cmd.Context(), a.Program, options, func(agent *launch.Agent, client *pmcd.Client) (err error) {
		if id, err = agent.Identify(cmd.Context(), client); err != nil && !errors.Is(err, launch.ErrNoNames) { // Its metrics may come later.
			return err
		}
		if content.Groups, err = shippedGroups(cmd.Context(), a, meta.Record, client, id.Metrics); err != nil {
			return err
		}
		id.Name, id.Domain = a.Name, a.Domain
		ref, err := reference.Describe(cmd.Context(), agent, client, id)
		if err != nil {
			return err
		}
		ref.Summary, ref.Version, ref.Date = meta.Description, meta.Version, meta.Time
		content.ManPage = ref.ManPage()
		return nil
	})
	if err != nil {
		return content, explainForeign(err)
	}
	schema := check.NewSchema(id.Metrics)
	schema.Domain = a.Domain
	content.Rules, err = c.rulesSince(cmd, schema)
	return content, err
}

func explainForeign(err error) error {
	if errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w\nThe agent must run here, to describe itself. Name its source folder, leave GOARCH unset, and use --arch", err)
	}
	return err
}

// installFlags returns the flags with which a host installs the agent. The domain
// is left out unless it was given, so that a host keeps one that it has chosen.
func (c *packageCommand) installFlags(a agentdir.Agent, record manifest.Recording) []string {
	flags := []string{"--name", a.Name}
	if c.domain != 0 || c.program.Language == launch.Other {
		flags = append(flags, "--domain", strconv.Itoa(a.Domain))
	}
	if len(c.roots) > 0 {
		flags = append(flags, "--root", strings.Join(c.roots, ","))
	}
	if a.NotReady {
		flags = append(flags, "--notready")
	}
	if record.Off { // An earlier version may have had it recorded.
		record.Choice = recording.Nothing(pmns.Tops(a.Names))
	}
	return append(flags, "--default-record", record.String())
}

// shippedGroups returns the pmlogconf groups for what the manifest says to record.
func shippedGroups(ctx context.Context, a agentdir.Agent, record manifest.Recording, client *pmcd.Client, metrics []pmcd.Metric) (map[string][]byte, error) {
	if record.Off {
		return nil, nil
	}
	inventory, err := recording.NewInventory(ctx, client, metrics)
	if err != nil {
		return nil, err
	}
	selection := recording.Select(record.Choice, pmns.Tops(a.Names), inventory)
	if err := selection.CheckNames(record.Subtrees); err != nil {
		return nil, fmt.Errorf("%w\nChange record in %s", err, manifest.FileName)
	}
	return selection.Groups(a.Name), nil
}

// rulesSince returns the rewrite rules that --schema and --rules ask for, or nil.
func (c *packageCommand) rulesSince(cmd *cobra.Command, schema *check.Schema) ([]byte, error) {
	in, err := loadRelease(c.schemaPath, c.rulesIn)
	if err != nil {
		return nil, err
	}
	in.New = schema
	comparison, err := upgrade.Compare(in)
	if err != nil {
		return nil, err
	}
	comparison.Print(cmd.OutOrStdout())
	if err := comparison.Err(); err != nil {
		return nil, fmt.Errorf("%w\nHosts would refuse this upgrade. To package it all the same, leave out --schema and --rules", err)
	}
	return comparison.Rules, nil
}
