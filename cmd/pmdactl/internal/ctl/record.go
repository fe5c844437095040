package ctl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

type recordCommand struct {
	options          install.Options
	every            time.Duration
	stop, allowLarge bool
}

func newRecordCommand() *cobra.Command {
	var c recordCommand
	cmd := &cobra.Command{
		Use:   "record [NAME...]",
		Short: "Show or change what pmlogger records",
		Long: `Record has the host's pmlogger record an agent, a subtree of its metrics, or a
service of the hub. It first says what that will cost. It restarts no agent, and
upgrades keep what it sets. With no NAME, it lists what is recorded.`,
		Example: `  pmdactl record
  pmdactl record hub.shop
  pmdactl record acme.queue --every 10s
  pmdactl record --stop hub.shop`,
		ValidArgsFunction: completeInstalled,
		RunE:              onSite(c.run),
	}
	f := cmd.Flags()
	f.Var(intervalFlag(&c.every), "every", "record every `DURATION`, such as 10s (default: as before, or as pmlogger does)")
	f.BoolVar(&c.stop, "stop", false, "stop recording NAME and all below it")
	f.BoolVar(&c.allowLarge, "allow-large", false, fmt.Sprintf("go ahead even if that takes over %d MB a day", install.LargeRecording))
	f.BoolVarP(&c.options.DryRun, "dry-run", "n", false, "show the cost, and change nothing")
	addWaitFlag(cmd, &c.options.Timeout, "PCP's lock and for pmcd")
	cmd.MarkFlagsMutuallyExclusive("every", "stop")
	return cmd
}

func (c *recordCommand) run(cmd *cobra.Command, site *install.Site, args []string) error {
	changes, err := parseNames(args)
	if err != nil {
		return usageError{err}
	}
	for i := range changes {
		changes[i].Off, changes[i].Interval = c.stop, c.every
	}
	if len(changes) == 0 && (c.stop || c.every != 0) {
		return usagef("name an agent, or a subtree of its metrics")
	}
	if len(changes) == 0 {
		return listRecordings(cmd, site)
	}
	c.options.Out = cmd.OutOrStdout()
	return site.Record(cmd.Context(), changes, c.allowLarge, c.options)
}

// parseNames reads the subtrees of a command line, on which flags say how they are recorded.
func parseNames(names []string) ([]recording.Subtree, error) {
	if i := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "=") }); i >= 0 {
		return nil, fmt.Errorf("%.80q: give a subtree by its name alone; pmdactl record has --every and --stop", names[i])
	}
	return recording.ParseSubtrees(names...)
}

func listRecordings(cmd *cobra.Command, site *install.Site) error {
	list, err := site.Recordings(cmd.Context())
	if len(list) == 0 {
		if err == nil {
			cmd.Println("pmdactl has nothing recorded. To begin, run: pmdactl record NAME")
		}
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tAGENT\tEVERY\tMETRICS\tVALUES\tMB/DAY\tRECORDED")
	for _, r := range list {
		fmt.Fprintf(table, "%s\t%s\t%v\t%d\t%d\t%s\t%s\n", r.Name, r.Agent, r.Interval, r.Metrics, r.Values, r.Size(), r.State)
	}
	return errors.Join(err, table.Flush())
}

// recordFlags are install's flags about recording.
type recordFlags struct {
	on, optional bool
	interval     time.Duration
	metrics      []string

	// A package gives its manifest's choice apart, so that the operator's flags can follow.
	byDefault string
}

func (r *recordFlags) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&r.on, "record", false, "have the host's pmlogger record the agent; --record=false ends that")
	f.BoolVar(&r.optional, "record-optional", false, "like --record, but only warn if a running pmlogger cannot be made to")
	f.Var(intervalFlag(&r.interval), "record-interval", "record every `DURATION`, such as 10s (default: as pmlogger does)")
	f.StringSliceVar(&r.metrics, "record-metrics", nil, "record only what is at or below `NAME` (repeatable; default: all)")
	f.StringVar(&r.byDefault, "default-record", "", "")
	f.Lookup("default-record").Hidden = true
}

// request returns what the flags ask for. Choosing how to record implies --record.
func (r *recordFlags) request(cmd *cobra.Command) (request install.RecordRequest, err error) {
	chosen := r.interval != 0 || len(r.metrics) > 0 || r.optional
	request = install.RecordRequest{On: r.on || chosen, Off: cmd.Flags().Changed("record") && !r.on, Optional: r.optional || r.byDefault != ""}
	switch {
	case chosen && request.Off:
		err = errors.New("--record=false takes no other --record flag")
	case r.byDefault != "" && !request.On && !request.Off:
		request.On, request.Default = true, true
		err = request.Set(r.byDefault)
	default:
		request.Interval = r.interval
		request.Subtrees, err = parseNames(r.metrics)
	}
	return request, err
}
