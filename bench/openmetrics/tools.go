package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const (
	toolRounds = 3
	toolTarget = 3 * time.Second
)

// A tool is one run of a PCP client, and text that its output must have count times.
type tool struct {
	title   string
	command []string
	want    string
	count   int
}

// timeTools times clients that go through 24 slow sources, under the default flags.
func timeTools(ctx context.Context, installed *pcplab.PCP) error {
	s := &subject{workload: workload{sources: 24, names: 200, series: 1, delay: 700 * time.Millisecond}}
	defer s.stop()
	if err := s.start(ctx, installed); err != nil {
		return fmt.Errorf("%v: %w", s, err)
	}
	config, archive := s.tree.Path("pmlogger.conf"), s.tree.Path("archive")
	if err := os.WriteFile(config, []byte("log mandatory on once { openmetrics }\n"), 0o644); err != nil {
		return err
	}
	lookUp := []string{"pminfo"}
	for i := range 20 {
		lookUp = append(lookUp, fmt.Sprintf("openmetrics.s%d.absent", i))
	}
	metrics := s.sources * s.names

	fmt.Printf("\n%v, medians of %d rounds\n\n", s, toolRounds)
	var missed []error
	for _, t := range []tool{
		{"pmlogger, to its first record", []string{"pmlogger", "-c", config, "-s", "1", "-l", s.tree.Path("once.log"), archive}, "] value ", metrics},
		{"pmprobe -I", []string{"pmprobe", "-I", "openmetrics"}, `"0 code:200`, metrics},
		{"pminfo -l", []string{"pminfo", "-l", "openmetrics"}, `"code":"200"`, metrics},
		{"pminfo of 20 absent names", lookUp, "Unknown metric name", 20},
	} {
		var seconds []float64
		for range toolRounds {
			took, err := s.timeTool(ctx, t, archive)
			if err != nil {
				return fmt.Errorf("%s: %w", t.title, err)
			}
			seconds = append(seconds, took.Seconds())
		}
		fmt.Printf("%-32s %.1f s\n", t.title, measure.Median(seconds))
		if measure.Median(seconds) >= toolTarget.Seconds() {
			missed = append(missed, fmt.Errorf("missed the target: %s in under %v", t.title, toolTarget))
		}
	}
	return errors.Join(missed...)
}

// timeTool runs t once every source is stale. For pmlogger, it checks the archive.
func (s *subject) timeTool(ctx context.Context, t tool, archive string) (time.Duration, error) {
	select {
	case <-time.After(s.delay + time.Second):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	began := time.Now()
	out, err := s.tree.Run(t.command[0], t.command[1:]...)
	took := time.Since(began)
	if t.command[0] == "pmlogger" && err == nil {
		out, err = s.tree.Run("pmdumplog", archive)
		for _, suffix := range []string{".0", ".meta", ".index"} {
			err = errors.Join(err, os.Remove(archive+suffix))
		}
	}
	if got := strings.Count(out, t.want); got < t.count {
		return 0, errors.Join(fmt.Errorf("the output has %q %d times, want %d", t.want, got, t.count), err)
	}
	return took, nil
}
