package ctl

import (
	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

// recordFlags are install's flags about recording.
type recordFlags struct {
	on, optional bool
	choice       recording.Choice
}

func (r *recordFlags) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&r.on, "record", false, "have the host's pmlogger record the agent; --record=false ends that")
	f.BoolVar(&r.optional, "record-optional", false, "like --record, but only warn if a running pmlogger cannot be made to")
	f.DurationVar(&r.choice.Interval, "record-interval", 0, "record every `DURATION`, such as 10s (default: as pmlogger does)")
	f.StringSliceVar(&r.choice.Subtrees, "record-metrics", nil, "record only what is at or below `NAME` (repeatable; default: all)")
}

// request returns what the flags ask for. Choosing how to record implies --record.
func (r *recordFlags) request(cmd *cobra.Command) (install.RecordRequest, error) {
	f := cmd.Flags()
	chosen, off := f.Changed("record-interval") || f.Changed("record-metrics") || r.optional, f.Changed("record") && !r.on
	switch err := r.choice.Check(); {
	case err != nil:
		return install.RecordRequest{}, usageError{err}
	case f.Changed("record-interval") && r.choice.Interval == 0:
		return install.RecordRequest{}, usagef("--record-interval must be positive, such as 10s")
	case chosen && off:
		return install.RecordRequest{}, usagef("--record=false takes no other --record flag")
	}
	return install.RecordRequest{On: r.on || chosen, Off: off, Optional: r.optional, Choice: r.choice}, nil
}
