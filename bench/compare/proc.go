package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// cpuTime returns how long all threads of some processes have run, to the nanosecond.
func cpuTime(pids ...int) (time.Duration, error) {
	var total time.Duration
	for _, pid := range pids {
		pattern := fmt.Sprintf("/proc/%d/task/*/schedstat", pid)
		threads, _ := filepath.Glob(pattern) // the pattern is well-formed
		if len(threads) == 0 {
			return 0, fmt.Errorf("%s: %w", pattern, os.ErrNotExist)
		}
		for _, path := range threads {
			text, err := os.ReadFile(path)
			if err != nil {
				return 0, err
			}
			var ran time.Duration
			if _, err := fmt.Sscan(string(text), &ran); err != nil {
				return 0, fmt.Errorf("%s: %w", path, err)
			}
			total += ran
		}
	}
	return total, nil
}

// byCPU returns a timer that reports the CPU time of some processes for each of a turn's n requests.
func byCPU(turn turnTimer, n int, pids ...int) (turnTimer, error) {
	last, err := cpuTime(pids...)
	return func() (time.Duration, error) {
		if _, err := turn(); err != nil {
			return 0, err
		}
		now, err := cpuTime(pids...)
		used := now - last
		last = now
		return used / time.Duration(n), err
	}, err
}

// describeMachine leaves out what /proc does not tell.
func describeMachine(pcp *pcplab.PCP) string {
	cpu, _ := measure.ProcField("/proc/cpuinfo", "model name")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	release, _, _ := strings.Cut(strings.TrimSpace(string(kernel)), "-")
	return fmt.Sprintf("%d cores of %s (%s), Linux %s, %s and PCP %s",
		runtime.NumCPU(), cmp.Or(cpu, "an unnamed processor"), runtime.GOARCH, release, runtime.Version(), pcp.Get("PCP_VERSION"))
}

// machineIsBusy reports whether the last minute's load exceeds the number of cores.
func machineIsBusy() bool {
	loads, _ := os.ReadFile("/proc/loadavg") // without it, the load counts as 0
	var load float64
	_, _ = fmt.Sscan(string(loads), &load)
	return load > float64(runtime.NumCPU())
}
