package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

// A checkedFlag is a flag that refuses a wrong value at once. Zero stands for one that was not given.
type checkedFlag[T int | time.Duration] struct {
	value *T
	parse func(string) (T, error)
}

func (f checkedFlag[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

func (f checkedFlag[T]) String() string {
	if *f.value == 0 {
		return ""
	}
	return fmt.Sprint(*f.value)
}

func (f checkedFlag[T]) Type() string { return strings.ToLower(reflect.TypeFor[T]().Name()) }

func domainFlag(domain *int) pflag.Value {
	return checkedFlag[int]{domain, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		return n, cmp.Or(errors.Unwrap(err), agentdir.CheckDomain(n))
	}}
}

// limitFlag takes how long to wait for something.
func limitFlag(limit *time.Duration, byDefault time.Duration) pflag.Value {
	*limit = byDefault
	return checkedFlag[time.Duration]{limit, func(text string) (time.Duration, error) {
		if d, err := time.ParseDuration(text); err == nil && d > 0 {
			return d, nil
		}
		return 0, errors.New("the time must be positive, such as 10s")
	}}
}

// intervalFlag takes the time between two records.
func intervalFlag(interval *time.Duration) pflag.Value {
	return checkedFlag[time.Duration]{interval, recording.ParseInterval}
}

func addWaitFlag(cmd *cobra.Command, wait *time.Duration, forWhat string) {
	cmd.Flags().Var(limitFlag(wait, launch.DefaultWait), "wait", "how long to wait for "+forWhat)
}
