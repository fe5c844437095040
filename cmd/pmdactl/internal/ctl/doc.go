package ctl

import (
	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/reference"
)

type docCommand struct {
	trial
	man bool
}

func newDocCommand() *cobra.Command {
	var d docCommand
	cmd := &cobra.Command{
		Use:   "doc AGENT [-- ARGS...]",
		Short: "Write the reference of an agent's metrics and flags",
		Long: `Doc prints the reference of an agent, as Markdown or as a manual page: its
flags, and its metrics and instance domains with their help and descriptors.
It lists the metrics that the agent has once it has started.

` + trialHelp,
		Example: `  pmdactl doc ./acme > METRICS.md
  pmdactl doc ./acme --man | man -l -`,
		Args: agentThenArgs,
		RunE: d.run,
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&d.man, "man", false, "write a manual page instead of Markdown")
	d.addFlags(cmd)
	return cmd
}

func (d *docCommand) run(cmd *cobra.Command, args []string) error {
	return d.with(cmd, args[0], func(a *launch.Agent) error {
		c, id, err := d.identify(cmd.Context(), a)
		if err != nil {
			return err
		}
		ref, err := reference.Describe(cmd.Context(), a, c, id)
		if err != nil {
			return a.Explain(err)
		}
		format := ref.Markdown
		if d.man {
			format = ref.ManPage
		}
		_, err = cmd.OutOrStdout().Write(format())
		return err
	})
}
