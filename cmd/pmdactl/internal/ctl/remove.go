package ctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
)

func newRemoveCommand() *cobra.Command {
	var o install.Options
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"uninstall"},
		Short:   "Take an agent out of pmcd",
		Long: `Remove stops the agent and undoes its install, so that pmcd.conf is as it was.
An agent that it replaced returns. Logs, saved ids and files of your own stay.`,
		Example: `  pmdactl remove acme
  pmdactl remove acme --dry-run`,
		Args:              oneName,
		ValidArgsFunction: completeInstalled,
		RunE: onSite(func(cmd *cobra.Command, site *install.Site, args []string) error {
			o.Out = cmd.OutOrStdout()
			return site.Remove(cmd.Context(), args[0], o)
		}),
	}
	addChangeFlags(cmd, &o)
	cmd.Flags().BoolVar(&o.Force, "force", false, "remove an agent that pmdactl did not install, keeping its files")
	addWaitFlag(cmd, &o.Timeout, "PCP's lock and for pmcd")
	return cmd
}

func oneName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give the name of one agent, not %d", len(args))
	}
	return nil
}

func completeInstalled(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	site, err := openSite()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return site.Names(), cobra.ShellCompDirectiveNoFileComp
}
