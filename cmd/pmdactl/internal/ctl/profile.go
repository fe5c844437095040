package ctl

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/status"
	"github.com/pmdago/pmda/internal/host/diagnose"
)

func newProfileCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "profile NAME stacks|cpu|heap",
		Short: "Get a running agent's goroutine stacks, or a profile",
		Long: `Profile looks inside an agent that pmcd is using, and leaves it running. It
prints the stacks, and writes a profile to NAME-cpu.pprof or NAME-heap.pprof for
go tool pprof. Only root and the agent's own user may do this.`,
		Example: `  pmdactl profile acme stacks
  pmdactl profile acme cpu --duration 30s
  pmdactl profile acme heap`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeInstalled,
		RunE: onSite(func(cmd *cobra.Command, site *install.Site, args []string) error {
			return profile(cmd, site, args[0], diagnose.Kind(args[1]), duration)
		}),
	}
	cmd.Flags().Var(limitFlag(&duration, 10*time.Second), "duration", "how long to profile the CPU")
	return cmd
}

func profile(cmd *cobra.Command, site *install.Site, name string, kind diagnose.Kind, duration time.Duration) error {
	switch {
	case !slices.Contains([]diagnose.Kind{diagnose.Stacks, diagnose.CPU, diagnose.Heap}, kind):
		return usagef("there is no profile %q: choose stacks, cpu or heap", kind)
	case duration > time.Hour:
		return usagef("--duration must be at most 1h")
	}
	data, err := status.Profile(cmd.Context(), site, name, kind, duration)
	if err != nil {
		return err
	}
	if kind == diagnose.Stacks {
		_, err := cmd.OutOrStdout().Write(data)
		return err
	}
	path := fmt.Sprintf("%s-%s.pprof", name, kind)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	cmd.Printf("Wrote %s. See it with: go tool pprof -top %[1]s\n", agentdir.Quote(path))
	return nil
}
