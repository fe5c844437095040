// Pmdaopenmetrics is a Performance Co-Pilot agent that serves the metrics of
// Prometheus and OpenMetrics endpoints, files and scripts. It replaces PCP's
// Python agent of the same name; see docs/openmetrics.md.
package main

import (
	"flag"
	"os"
	"runtime/debug"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/openmetrics"
)

func main() {
	// The heap is mostly series, which last, and scraping them again makes little garbage.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	c := openmetrics.NewCommand(flag.CommandLine)
	c.Agent.Main(c.Setup)
}
