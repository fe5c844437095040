package ctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

const minInterval = 10 * time.Millisecond

type runCommand struct {
	trial
	filter            view.Filter
	assignments       []view.Assignment
	long, json, watch bool
	showLog           bool
	interval          time.Duration
	count             int
}

func newRunCommand() *cobra.Command {
	var r runCommand
	cmd := &cobra.Command{
		Use:   "run AGENT [METRIC...] [-- ARGS...]",
		Short: "Start an agent and show its metrics, without PCP",
		Long: `Run plays pmcd to an agent over the real protocol, and prints its metrics with
their instances, values and units. METRIC is a name, a subtree or a pattern.

` + trialHelp + "\n\n" + hubHelp,
		Example: `  pmdactl run ./acme                          # every metric
  pmdactl run ./acme 'acme.*.bytes' --long    # some, with help and labels
  pmdactl run ./acme --label team=web --json
  pmdactl run ./acme --store 'acme.limit[mail]=8'
  pmdactl run ./acme --watch -- -broker localhost:7000
  pmdactl run hub:/tmp/dev/hub.socket --watch --wait 1h
  pmdactl run unix:/run/web/pmda.sock
  pmdactl run /var/lib/pcp/pmdas/sample sample.colour`,
		RunE: r.run,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVarP(&r.long, "long", "l", false, "add help, descriptors and labels")
	f.BoolVar(&r.json, "json", false, "print everything as JSON; with --watch, a line for each sample")
	f.StringVar(&r.filter.Text, "search", "", "keep the metrics with all these `words` in their name or help")
	f.StringArrayVar(&r.filter.Labels, "label", nil, "keep the values with this label, given as `name[=value]`; repeatable")
	f.FuncP("store", "s", "first store `metric[instance]=value`; repeatable", func(text string) error {
		assignment, err := view.ParseAssignment(text)
		r.assignments = append(r.assignments, assignment)
		return err
	})
	f.BoolVarP(&r.watch, "watch", "w", false, "keep sampling, and show rates and trends")
	f.DurationVarP(&r.interval, "interval", "t", time.Second, "watch, with this time between samples")
	f.IntVarP(&r.count, "count", "n", 0, "watch, and stop after this many `samples`")
	f.BoolVar(&r.showLog, "log", false, "show the agent's log at the end, even if all went well")
	r.addFlags(cmd)
	r.addHubFlag(cmd)
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, args []string) error {
	own, _ := splitAtDash(cmd, args)
	if len(own) == 0 {
		return usageError{agentThenArgs(cmd, args)}
	}
	agent := own[0]
	r.filter.Names = own[1:]
	r.watch = r.watch || cmd.Flags().Changed("interval") || cmd.Flags().Changed("count")
	if r.interval < minInterval || r.count < 0 {
		return usagef("--interval must be at least %v, and --count cannot be negative", minInterval)
	}
	if err := r.filter.Validate(); err != nil {
		return usageError{err}
	}
	return r.with(cmd, agent, func(a *launch.Agent) error {
		err := r.show(cmd, a, agent)
		if log := a.Log(); err == nil && r.showLog && log != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), view.EscapeLines(log))
		} else if err == nil {
			printWarnings(cmd, a)
		}
		if errors.Is(err, syscall.EPIPE) {
			return nil // The reader has closed the pipe, as head does.
		}
		return err
	})
}

// printWarnings shows faults that no answer reveals, such as a row that was left out.
func printWarnings(cmd *cobra.Command, a *launch.Agent) {
	if warnings := a.Warnings(); warnings != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "The agent warned:\n%s\n", view.EscapeLines(warnings))
	}
}

func (r *runCommand) show(cmd *cobra.Command, a *launch.Agent, title string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	screen, live := view.Terminal(out)
	_, logsToScreen := view.Terminal(cmd.ErrOrStderr())
	live = live && r.watch && r.count == 0 && !r.json && (!r.trace || !logsToScreen)
	detailed := r.long || r.json || live
	sampler := &view.Sampler{Filter: r.filter, Help: detailed, Labels: detailed}

	// A slow start is explained on a terminal, but not in a script's log.
	notice := time.AfterFunc(2*time.Second, func() {
		if logsToScreen {
			fmt.Fprintln(cmd.ErrOrStderr(), "Waiting for the agent...")
		}
	})
	first, err := r.firstSample(ctx, a, sampler)
	notice.Stop()
	if err != nil {
		return a.Explain(err)
	}
	if err := r.checkMatches(a, sampler, first); err != nil {
		return err
	}
	if name := first.Metrics[0].Name; a.HubSocket() != "" {
		cmd.PrintErrf("Through a host's hub, clients see %s as %s, and the others likewise.\n", view.Escape(name), view.Escape(a.HubName(name)))
	}
	emit := func(s *view.Snapshot, h *view.History) error {
		if r.json {
			return view.PrintJSON(out, s, h)
		}
		return view.Printer{Out: out, Long: r.long, History: h}.Print(s)
	}
	switch watch := (view.Watch{Sampler: sampler, First: first, Interval: r.interval, Count: r.count}); {
	case live:
		err = watch.Live(ctx, title, os.Stdin, screen)
	case r.watch:
		err = watch.Each(ctx, emit)
	default:
		err = emit(first, nil)
		r.showLog = r.showLog || slices.ContainsFunc(first.Metrics, func(m view.Metric) bool { return m.Err != nil })
	}
	if pmcd.IsDrop(err) {
		return a.Explain(err)
	}
	return err
}

func (r *runCommand) firstSample(ctx context.Context, a *launch.Agent, sampler *view.Sampler) (_ *view.Snapshot, err error) {
	if sampler.Client, err = a.Client(ctx, r.attributes()); err != nil {
		return nil, err
	}
	for _, assignment := range r.assignments {
		if err := assignment.Store(ctx, sampler.Client); err != nil {
			return nil, err
		}
	}
	// Agents of other libraries may show that they are starting only in their values.
	if a.Program.Language != launch.Go && !sampler.Client.Namespace().IsZero() {
		return sampler.SampleWhenReady(ctx, r.Wait)
	}
	return sampler.Sample(ctx)
}

func (r *runCommand) checkMatches(a *launch.Agent, sampler *view.Sampler, s *view.Snapshot) error {
	const advice = "run without filters to see what there is"
	pattern, unmatched := sampler.Unmatched()
	switch {
	case unmatched && r.filter.Text == "":
		return fmt.Errorf("no metric matches %q: %s, and put the agent's own arguments after --", pattern, advice)
	case len(s.Metrics) > 0:
		return nil
	case r.filter.Text != "" || len(r.filter.Labels) > 0:
		return errors.New("no metric matches all of the filters: " + advice)
	}
	return a.Explain(launch.ErrNoNames)
}
