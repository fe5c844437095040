package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The lines between which the page holds the report.
const (
	reportStart = "<!-- Written by scripts/bench -docs. -->\n"
	reportEnd   = "<!-- End of what scripts/bench writes. -->\n"
)

// describeMachine leaves out what /proc does not tell.
func describeMachine(pcp *pcplab.PCP) string {
	cpu, _ := procField("/proc/cpuinfo", "model name")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	release, _, _ := strings.Cut(strings.TrimSpace(string(kernel)), "-")
	loads, _ := os.ReadFile("/proc/loadavg")
	var load float64
	_, _ = fmt.Sscan(string(loads), &load)
	text := fmt.Sprintf("Measured on %d cores of %s (%s), Linux %s, %s and PCP %s.",
		runtime.NumCPU(), cmp.Or(cpu, "an unnamed processor"), runtime.GOARCH, release, runtime.Version(), pcp.Get("PCP_VERSION"))
	if load > float64(runtime.NumCPU()) {
		text += fmt.Sprintf("\n**The machine was busy (load average %.1f), so these times are unreliable.**", load)
	}
	return text
}

func updateDocs(report string, outcomes []outcome) error {
	root, err := pcplab.ModuleRoot()
	if err != nil {
		return err
	}
	path := filepath.Join(root, "docs", "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	updated, err := replaceReport(string(page), report)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return errors.Join(
		os.WriteFile(path, []byte(updated), 0o644),
		os.WriteFile(filepath.Join(root, "docs", "performance.svg"), []byte(chart(outcomes)), 0o644))
}

func replaceReport(page, report string) (string, error) {
	before, rest, _ := strings.Cut(page, reportStart)
	_, after, found := strings.Cut(rest, reportEnd)
	if !found {
		return "", fmt.Errorf("want the lines %q and %q", reportStart, reportEnd)
	}
	return before + reportStart + "\n" + report + "\n" + reportEnd + after, nil
}
