package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// metricsOfCommand returns a line for each metric that one of our agents has by itself.
func metricsOfCommand(t *testing.T, pkg string, args ...string) (lines []string) {
	t.Helper()
	args = append([]string{"run", build(t, pkg), "--json", "--timeout=1m", "--wait=1m", "--"}, args...)
	out := stdout(t, exec.CommandContext(t.Context(), build(t, "./cmd/pmdactl"), args...))
	var result struct {
		Metrics []struct{ Name, PMID, Type, InDom, Semantics, Units string }
	}
	pcplab.Check(t, json.Unmarshal([]byte(out), &result))
	for _, m := range result.Metrics {
		if m.InDom == "" {
			m.InDom = "none"
		}
		lines = append(lines, strings.Join([]string{m.Name, m.PMID, m.Type, m.InDom, m.Semantics, m.Units}, " "))
	}
	return lines
}

// metricsOfLibrary returns a line for each metric that the library names for an agent.
func metricsOfLibrary(t *testing.T) (lines []string) {
	t.Helper()
	var plain pmda.Histogram
	var each pmda.Map[pmda.Histogram]
	agent := pmda.Agent{Name: "library", Domain: 480, Timeout: time.Minute}
	c := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
		return errors.Join(reg.RegisterSelf("library.self"), reg.Register(
			&pmda.Poller[int]{
				InDom: &pmda.InDom{Name: "target"}, HealthPrefix: "library.poller",
				Read: func(context.Context, pmda.Target) (int, error) { return 0, nil },
			},
			plain.Source(pmda.Metric{Name: "library.histogram", Units: pcp.Seconds}),
			each.Histograms(&pmda.InDom{Name: "row"}, pmda.Metric{Name: "library.histograms", Units: pcp.Seconds},
				func(h *pmda.Histogram) *pmda.Histogram { return h }),
		))
	}).Client()
	for _, name := range c.Names("library") {
		d := c.Desc(name)
		lines = append(lines, fmt.Sprintf("%s %v %v %v %v %v", name, d.PMID, d.Type, d.InDom, d.Sem, d.Units))
	}
	return lines
}

func TestFrozenMetrics(t *testing.T) {
	skipIfRecording(t)
	t.Parallel()
	today := slices.Concat(metricsOfLibrary(t), metricsOfCommand(t, "./cmd/pmdahub"),
		metricsOfCommand(t, "./cmd/pmdaopenmetrics", "-c", "absent"))
	wantFrozen(t, "metrics.txt", today)
}
