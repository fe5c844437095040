package ctl

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/scaffold"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/check"
)

// planPort runs the agent of --from, and gives m its domain and its declarations.
func (c *newCommand) planPort(cmd *cobra.Command, m *scaffold.Module) error {
	return c.with(cmd, c.from, func(a *launch.Agent) error {
		client, id, err := c.identify(cmd.Context(), a)
		if err != nil {
			return err
		}
		m.Domain = check.NewSchema(id.Metrics).Domain // A few of its names may lead to other domains.
		inv, err := inventory.Take(cmd.Context(), client, m.Domain, id.Metrics)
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
