package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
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
// Labels give each metric an instance domain, which makes much more work for PCP.
func timeTools(ctx context.Context, installed *pcplab.PCP) error {
	labelled := workload{sources: 24, names: 200, series: 1, delay: 700 * time.Millisecond}
	unlabelled := labelled
	unlabelled.unlabelled = true
	return errors.Join(timeToolsOn(ctx, installed, unlabelled), timeToolsOn(ctx, installed, labelled))
}

func timeToolsOn(ctx context.Context, installed *pcplab.PCP, w workload) error {
	s := &subject{workload: w}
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
	shape, recorded, instance, label := "with labels", "] value ", `"0 code:200`, `"code":"200"`
	if w.unlabelled {
		shape, recorded, instance, label = "without labels", "_total): value ", "_total 1 PM_IN_NULL", `"source":"s`
	}

	fmt.Printf("\n%v, %s, medians of %d rounds\n\n", s, shape, toolRounds)
	fmt.Printf("%-32s %-8s %s\n", "tool", "time", "CPU time of the tool and pmcd")
	targets := map[string]bool{}
	for _, t := range []tool{
		{"pmlogger, to its first record", []string{"pmlogger", "-c", config, "-s", "1", "-l", s.tree.Path("once.log"), archive}, recorded, metrics},
		{"pmprobe -I", []string{"pmprobe", "-I", "openmetrics"}, instance, metrics},
		{"pminfo -l", []string{"pminfo", "-l", "openmetrics"}, label, metrics},
		{"pminfo of 20 absent names", lookUp, "Unknown metric name", 20},
	} {
		var seconds, pcpSeconds []float64
		for range toolRounds {
			took, inPCP, err := s.timeTool(ctx, t, archive)
			if err != nil {
				return fmt.Errorf("%s: %w", t.title, err)
			}
			seconds, pcpSeconds = append(seconds, took.Seconds()), append(pcpSeconds, inPCP.Seconds())
		}
		fmt.Printf("%-32s %4.1f s   %4.1f s\n", t.title, measure.Median(seconds), measure.Median(pcpSeconds))
		targets[fmt.Sprintf("%s, %s, in under %v", t.title, shape, toolTarget)] = measure.Median(seconds) < toolTarget.Seconds()
	}
	return missed(targets)
}

// timeTool runs t once every source is stale. For pmlogger, it checks the archive.
func (s *subject) timeTool(ctx context.Context, t tool, archive string) (took, inPCP time.Duration, err error) {
	if err := s.awaitStale(ctx); err != nil {
		return 0, 0, err
	}
	before, errBefore := s.pcpCPUTime()
	began := time.Now()
	out, err := s.tree.Run(t.command[0], t.command[1:]...)
	took = time.Since(began)
	after, errAfter := s.pcpCPUTime()
	if err := errors.Join(errBefore, errAfter); err != nil {
		return 0, 0, err
	}
	if t.command[0] == "pmlogger" && err == nil {
		out, err = s.tree.Run("pmdumplog", archive)
		for _, suffix := range []string{".0", ".meta", ".index"} {
			err = errors.Join(err, os.Remove(archive+suffix))
		}
	}
	if got := strings.Count(out, t.want); got < t.count {
		return 0, 0, errors.Join(fmt.Errorf("the output has %q %d times, want %d", t.want, got, t.count), err)
	}
	return took, after - before, nil
}

// awaitStale waits until a scrape that began just now would be too old.
func (s *subject) awaitStale(ctx context.Context) error {
	select {
	case <-time.After(s.delay + time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pcpCPUTime returns the CPU time so far of pmcd and the tools that have ended. They
// take turns with the agent, so no agent could make a tool much quicker than that.
func (s *subject) pcpCPUTime() (time.Duration, error) {
	var tools syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &tools); err != nil {
		return 0, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", s.pmcd.PID()))
	if err != nil {
		return 0, err
	}
	var daemon int64
	_, err = fmt.Sscan(string(stat), &daemon)
	return time.Duration(daemon + tools.Utime.Nano() + tools.Stime.Nano()), err
}
