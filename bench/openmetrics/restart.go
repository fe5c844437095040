package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const (
	churnScrapes  = 120
	restartRounds = 3
	memoryTarget  = 400e6
	holdUpTarget  = time.Second
)

// timeRestart scrapes series that never return, and then restarts the agent on the state that they leave.
func timeRestart(ctx context.Context, installed *pcplab.PCP) error {
	s := &subject{workload: workload{sources: 1, names: 1, series: 50_000, churn: true}, flags: scrapeAtEachFetch}
	defer s.stop()
	if err := s.start(ctx, installed); err != nil {
		return fmt.Errorf("%v: %w", s, err)
	}
	for range churnScrapes {
		took, err := s.fetch(ctx)
		if err != nil {
			return fmt.Errorf("%v: %w", s, err)
		}
		time.Sleep(time.Second - took)
	}
	state, err := folderSize(s.tree.StateDir())
	if err = errors.Join(err, s.readPeakMemory()); err != nil {
		return err
	}
	fmt.Printf("\n%v, all new in each of %d scrapes\n\n", s, churnScrapes)
	fmt.Printf("peak memory %.0f MB, state %.0f MB\n", s.peak/1e6, float64(state)/1e6)

	var seconds []float64
	for range restartRounds {
		longest, err := s.longestHoldUp(ctx, func() error { return s.restart(ctx) })
		if err != nil {
			return fmt.Errorf("restart: %w", err)
		}
		seconds = append(seconds, longest.Seconds())
	}
	fmt.Printf("longest wait of another client during a restart: %.2f s, the median of %.2f\n", measure.Median(seconds), seconds)
	return missed(map[string]bool{
		"under 400 MB": s.peak < memoryTarget,
		"a restart holds pmcd up for under a second": measure.Median(seconds) < holdUpTarget.Seconds(),
	})
}

// restart has pmcd start the agent anew, and returns once that has served every value.
func (s *subject) restart(ctx context.Context) error {
	agent, err := measure.OnlyChild(s.pmcd.PID())
	if err != nil {
		return err
	}
	if err := syscall.Kill(agent, syscall.SIGTERM); err != nil {
		return err
	}
	return pcplab.Poll(func() error {
		if state, err := measure.ProcField(fmt.Sprintf("/proc/%d/status", agent), "State"); err == nil && !strings.HasPrefix(state, "Z") {
			return errors.New("the agent is still running")
		}
		if _, err := s.fetch(ctx); err != nil {
			return errors.Join(err, s.pmcd.Reload())
		}
		return nil
	})
}

// longestHoldUp returns the longest that pmcd takes to answer about itself while work runs.
func (s *subject) longestHoldUp(ctx context.Context, work func() error) (longest time.Duration, err error) {
	other, err := pmcd.Dial(ctx, "unix", s.pmcd.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	if err != nil {
		return 0, err
	}
	defer other.Close()
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		began := time.Now()
		if _, err := other.Lookup(ctx, "pmcd.numagents"); err != nil {
			return 0, errors.Join(err, <-done)
		}
		longest = max(longest, time.Since(began))
		select {
		case err := <-done:
			return longest, err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func folderSize(path string) (size int64, err error) {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) { // The agent renames files as it saves them.
			return 0, err
		}
	}
	return size, err
}
