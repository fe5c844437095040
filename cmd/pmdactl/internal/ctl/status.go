package ctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/status"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Say whether pmcd's agents work, and if not, why",
		Long: `Status lists the agents in pmcd.conf, and for pmdahub its services too.

For an agent that you name, it also fetches the metrics, and shows which fail, the
collectors that fail or are slow, and the targets or sources that are down. Only
root and the agent's own user see the collectors.

It fails if pmcd cannot be reached, or if an agent that you name is absent, is not
running or gives no values. That makes it a health check.`,
		Example: `  pmdactl status
  pmdactl status acme
  pmdactl status --json`,
		ValidArgsFunction: completeInstalled,
		RunE: onSite(func(cmd *cobra.Command, site *install.Site, names []string) error {
			agents, err := status.Of(cmd.Context(), site, names...)
			if agents != nil && asJSON {
				err = errors.Join(err, view.WriteJSON(cmd.OutOrStdout(), agents, true))
			} else if agents != nil {
				err = errors.Join(err, status.Print(cmd.OutOrStdout(), agents))
			}
			explainStatus(cmd, site, agents)
			for _, a := range agents {
				if a.Health != nil && !a.Health.OK && a.State != install.Unknown {
					err = errors.Join(err, fmt.Errorf("%s %s", a.Name, a.Health.Problem))
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// explainStatus says what the table cannot.
func explainStatus(cmd *cobra.Command, site *install.Site, agents []status.Agent) {
	if site.Unfinished() {
		cmd.PrintErrln("An install or removal is running, or was cut off. If it was cut off, run it again.")
		return
	}
	for _, a := range agents {
		if a.State == install.Removed {
			cmd.PrintErrf("Something else took %s out of pmcd.conf, as removing PCP's package of that name does. Install it again, or delete its files with: pmdactl remove %[1]s\n", a.Name)
		} else if a.State == install.Down && a.Health != nil {
			cmd.PrintErrf("Once the cause is put right, start it with: pmdactl restart %s\n", a.Name)
		}
	}
}
