package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
)

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show pmcd's agents and whether they answer",
		Long: `Status lists the agents in pmcd.conf, and asks each a question through pmcd.
For pmdahub it lists the services too.
It fails if pmcd cannot be reached, or if an agent that you name is not running.`,
		Example: `  pmdactl status
  pmdactl status acme
  pmdactl status --json`,
		ValidArgsFunction: completeInstalled,
		RunE: func(cmd *cobra.Command, names []string) error {
			site, err := openSite()
			if err != nil {
				return err
			}
			agents, err := site.Status(cmd.Context(), names...)
			if agents != nil {
				err = errors.Join(err, printStatus(cmd.OutOrStdout(), agents, asJSON))
			}
			explainStatus(cmd, site, agents)
			for _, a := range agents {
				if err == nil && len(names) > 0 && a.State != install.Running {
					return fmt.Errorf("%s is %s\nSee %[1]s.log and pmcd.log in %[3]s; installing it again restarts it", a.Name, a.State, site.LogDir())
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// explainStatus says what the table cannot.
func explainStatus(cmd *cobra.Command, site *install.Site, agents []install.AgentStatus) {
	if site.Unfinished() {
		cmd.PrintErrln("An install or removal is running, or was cut off. If it was cut off, run it again.")
		return
	}
	for _, a := range agents {
		if a.State == install.Removed {
			cmd.PrintErrf("Something else took %s out of pmcd.conf, as removing PCP's package of that name does. Install it again, or delete its files with: pmdactl remove %[1]s\n", a.Name)
		}
	}
}

func printStatus(w io.Writer, agents []install.AgentStatus, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(agents)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tDOMAIN\tSTATE\tMETRICS\tRECORDED\tCHANNEL\tINSTALLED BY")
	for _, a := range agents {
		metrics, installer := "-", "-"
		if a.State == install.Running || a.State == install.Starting {
			metrics = strconv.Itoa(a.Metrics)
		}
		if a.Managed {
			installer = "pmdactl"
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\t%s\n", a.Name, a.Domain, a.State, metrics, a.Recorded, a.Channel, installer)
	}
	return errors.Join(table.Flush(), printServices(w, agents))
}
