package ctl

import (
	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

// recordFlags are install's flags about recording.
type recordFlags struct {
	on, optional bool
	interval     intervalFlag
	metrics      []string

	// A package gives its manifest's choice apart, so that the operator's flags can follow.
	byDefault       bool
	defaultInterval intervalFlag
	defaultMetrics  []string
}

func (r *recordFlags) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&r.on, "record", false, "have the host's pmlogger record the agent; --record=false ends that")
	f.BoolVar(&r.optional, "record-optional", false, "like --record, but only warn if a running pmlogger cannot be made to")
	f.Var(&r.interval, "record-interval", "record every `DURATION`, such as 10s (default: as pmlogger does)")
	f.StringSliceVar(&r.metrics, "record-metrics", nil, "record only what is at or below `NAME` (repeatable; default: all)")
	f.BoolVar(&r.byDefault, "default-record", false, "")
	f.Var(&r.defaultInterval, "default-record-interval", "")
	f.StringSliceVar(&r.defaultMetrics, "default-record-metrics", nil, "")
	for _, name := range []string{"default-record", "default-record-interval", "default-record-metrics"} {
		f.Lookup(name).Hidden = true
	}
}

// defaultRecordFlags returns the flags with which a package has an agent recorded, unless the operator has said otherwise.
func defaultRecordFlags(c recording.Choice) []string {
	flags := []string{"--default-record"}
	if c.Interval != 0 {
		flags = append(flags, "--default-record-interval", c.Interval.String())
	}
	for _, subtree := range c.Subtrees {
		flags = append(flags, "--default-record-metrics", subtree.String())
	}
	return flags
}

// request returns what the flags ask for. Choosing how to record implies --record.
func (r *recordFlags) request(cmd *cobra.Command) (request install.RecordRequest, err error) {
	chosen, metrics := r.interval.Duration != 0 || len(r.metrics) > 0 || r.optional, r.metrics
	request = install.RecordRequest{On: r.on || chosen, Off: cmd.Flags().Changed("record") && !r.on, Optional: r.optional || r.byDefault}
	request.Interval = r.interval.Duration
	switch {
	case chosen && request.Off:
		return request, usagef("--record=false takes no other --record flag")
	case r.byDefault && !request.On && !request.Off:
		request.On, request.Default, request.Interval, metrics = true, true, r.defaultInterval.Duration, r.defaultMetrics
	}
	if request.Subtrees, err = recording.ParseSubtrees(metrics...); err != nil {
		return request, usageError{err}
	}
	return request, nil
}
