package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// procField returns the value in a /proc file of "name: value" lines, or "".
func procField(path, name string) string {
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// memoryBytes returns a size from a process's status file, such as RssAnon.
func memoryBytes(pid int, name string) float64 {
	var kib float64
	must(fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", pid), name), &kib))
	return kib * 1024
}

func peakBytes(pid int) float64 { return memoryBytes(pid, "VmHWM") }

// onlyChild returns the one process that pid has started, such as a pmcd's agent.
func onlyChild(pid int) int {
	return must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)))))))
}

// cpuTime returns how long some processes have run, to the nanosecond. Threads that have ended count too.
func cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		var ran unix.Timespec
		check(unix.ClockGettime(int32(^pid<<3|2), &ran)) // This is the id that Linux's clock_getcpuclockid gives.
		total += time.Duration(ran.Nano())
	}
	if total == 0 {
		failf("the kernel gives no run time for the processes %v", pids)
	}
	return total
}

// byCPU returns a timer that reports the CPU time of some processes for each of a turn's n requests.
func byCPU(turn func(), n int, pids ...int) turnTimer {
	last := cpuTime(pids...)
	return func() time.Duration {
		turn()
		before := last
		last = cpuTime(pids...)
		return (last - before) / time.Duration(n)
	}
}

// describeMachine leaves out what /proc does not tell.
func describeMachine(pcp *pcplab.PCP) string {
	cpu := procField("/proc/cpuinfo", "model name")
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
