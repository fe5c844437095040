package ctl

import (
	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/status"
)

func newRestartCommand() *cobra.Command {
	var o install.Options
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Restart one agent, as for a new configuration",
		Long: `Restart has pmcd start one agent again, and waits for its values. pmcd, pmlogger
and the other agents go on running.

An agent that pmdactl installed first gets a trial run. If that fails, restart
shows the agent's error and leaves the old process serving.`,
		Example:           `  pmdactl restart acme`,
		Args:              oneName,
		ValidArgsFunction: completeInstalled,
		RunE: onSite(func(cmd *cobra.Command, site *install.Site, args []string) error {
			o.Out = cmd.OutOrStdout()
			err := site.Restart(cmd.Context(), args[0], o)
			if err == nil {
				status.WarnOfDown(cmd.Context(), o.Out, site, args[0])
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&o.Force, "force", false, "restart without a trial run")
	cmd.Flags().BoolVar(&o.AllowChanges, "allow-changes", false, "restart even if old and new archives can then not be merged")
	addWaitFlag(cmd, &o.Timeout, "PCP's lock, for pmcd and for the agent")
	return cmd
}
