package packages

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The tutorial's sh blocks run as one script.
func TestTutorial(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	logger, before := h.startLogger(), h.pmcdFiles()
	page, err := os.ReadFile("../../docs/tutorial.md")
	pcplab.Check(t, err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	h.run(script.String(), "ok  \tpmdaacme", "Installed acme", "added   acme.cpus", "its units changed from sec to millisec", "Removed acme")
	logger.CheckRunning(t)

	merged := h.work + "/acme/merged"
	h.has(h.Output(t, "pminfo", "-d", "-a", merged, "acme.uptime"), "Units: millisec")
	first, second, _ := strings.Cut(h.Output(t, "pmdumplog", "-m", "-M", merged, "acme"), "<mark>")
	h.has(first, "(acme.uptime): value")
	h.has(second, "(acme.uptime): value", "(acme.cpus): value")
	if after := h.pmcdFiles(); after != before {
		t.Errorf("pmcd's files were:\n%s\nand are:\n%s", before, after)
	}
}
