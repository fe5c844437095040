package ctl

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/status"
	"github.com/pmdago/pmda/internal/host/diagnose"
	"github.com/pmdago/pmda/internal/state/atomicfile"
)

type profileCommand struct {
	duration time.Duration
	output   string
}

func newProfileCommand() *cobra.Command {
	var p profileCommand
	cmd := &cobra.Command{
		Use:   "profile NAME stacks|cpu|heap",
		Short: "Get a running agent's goroutine stacks, or a profile",
		Long: `Profile looks inside an agent that pmcd is using, and leaves it running. It
prints the stacks, and writes a profile to NAME-cpu.pprof or NAME-heap.pprof for
go tool pprof. Only root and the agent's own user may do this.`,
		Example: `  pmdactl profile acme stacks
  pmdactl profile acme cpu --duration 30s
  pmdactl profile acme heap -o /tmp/heap.pprof`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeInstalled,
		RunE:              onSite(p.run),
	}
	cmd.Flags().DurationVar(&p.duration, "duration", 10*time.Second, "how long to profile the CPU")
	cmd.Flags().StringVarP(&p.output, "output", "o", "", "write to this `file`, or - for standard output")
	return cmd
}

func (p *profileCommand) run(cmd *cobra.Command, site *install.Site, args []string) error {
	name, kind := args[0], diagnose.Kind(args[1])
	switch {
	case !slices.Contains([]diagnose.Kind{diagnose.Stacks, diagnose.CPU, diagnose.Heap}, kind):
		return usagef("there is no profile %q: choose stacks, cpu or heap", kind)
	case p.duration <= 0 || p.duration > time.Hour:
		return usagef("--duration must be positive, and at most 1h")
	case kind == diagnose.Stacks:
		p.output = cmp.Or(p.output, "-")
	}
	data, err := status.Profile(cmd.Context(), site, name, kind, p.duration)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
	if p.output == "-" {
		return write(cmd.OutOrStdout())
	}
	path := cmp.Or(p.output, fmt.Sprintf("%s-%s.pprof", name, kind))
	if err := atomicfile.Write(path, 0o644, write); err != nil || kind == diagnose.Stacks {
		return err
	}
	cmd.Printf("Wrote %s. See it with: go tool pprof -top %[1]s\n", agentdir.Quote(path))
	return nil
}
