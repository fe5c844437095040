package ctl

import (
	"fmt"
	"io"
	"os/user"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
)

// printServices lists the services of each hub among agents.
func printServices(w io.Writer, agents []install.AgentStatus) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, a := range agents {
		if a.Hub == nil {
			continue
		}
		if fault, ok := strings.CutPrefix(a.Hub.Socket, "error: "); ok {
			fmt.Fprintf(table, "\nServices cannot reach %s: %s\n", a.Name, fault)
		} else if len(a.Hub.Services) == 0 {
			fmt.Fprintf(table, "\nNo service has published to %s yet.\n", a.Hub.Socket)
		}
		if len(a.Hub.Services) > 0 {
			fmt.Fprintln(table, "\nSERVICE\tSTATE\tUSER\tPID\tREPLICAS\tMETRICS\tERRORS")
		}
		for _, s := range a.Hub.Services {
			state, pid := "down", "-"
			if s.Up {
				state = "up"
			}
			if s.PID > 0 {
				pid = strconv.Itoa(s.PID)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%d\n", s.Name, state, publisherName(s.User), pid, s.Replicas, s.Metrics, s.Errors)
		}
	}
	return table.Flush()
}

func publisherName(uid int) string {
	if uid < 0 {
		return "token"
	}
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return strconv.Itoa(uid)
}
