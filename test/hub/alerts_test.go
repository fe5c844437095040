package hub

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// awaitAlerts runs a file of examples/alerts, with pairs of its text replaced, until it has printed all of wants.
func awaitAlerts(t *testing.T, d *pcplab.PMCD, file string, replacements []string, wants ...string) string {
	t.Helper()
	rules, err := os.ReadFile(filepath.Join("../../examples/alerts", file))
	pcplab.Check(t, err)
	pmie := d.Background(t, "pmie", "-b", "-t", "300msec", "-c", d.WriteFile(t, file, strings.NewReplacer(replacements...).Replace(string(rules))))
	for _, want := range wants {
		pmie.Await(t, want)
	}
	pcplab.Check(t, pmie.Kill())
	return pmie.Output()
}

func TestTheRulesForServicesAndPollersFire(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	derived, err := filepath.Abs("../../examples/alerts/shop.derived")
	pcplab.Check(t, err)
	gone := h.publish(t, pmda.Agent{Name: "gone"}, registry(t, constant("up", 1)))
	h.Await(t, "value 1", "pminfo", "-f", "hub.gone.up")
	gone.stop()

	var latency pmda.Histogram
	var failed uint64
	poller := &pmda.Poller[int]{
		InDom: &pmda.InDom{Name: "targets"}, HealthPrefix: "poll", Interval: 100 * time.Millisecond, Timeout: pcplab.Timeout,
		Read: func(_ context.Context, target pmda.Target) (int, error) {
			switch target.Name {
			case "broken":
				return 0, errors.New("refused")
			case "sluggish":
				time.Sleep(1100 * time.Millisecond)
			}
			return 1, nil
		},
	}
	pcplab.Check(t, poller.SetTargets(pmda.Target{Name: "broken"}, pmda.Target{Name: "sluggish"}, pmda.Target{Name: "sound"}))
	h.publish(t, pmda.Agent{Name: "shop"}, registry(t, poller, &pmda.Table[uint64]{
		InDom: &pmda.InDom{Name: "codes"},
		Collect: func(_ context.Context, rows *pmda.Rows[uint64]) error {
			latency.Observe(3)
			failed++
			rows.Add("code:500", failed)
			return nil
		},
		Columns: []pmda.Column[uint64]{pmda.Col(pmda.Metric{Name: "prom.http_requests_total", Sem: pcp.Counter, Units: pcp.Count}, func(n uint64) uint64 { return n })},
	}, latency.Source(pmda.Metric{Name: "prom.http_request_duration_seconds", Units: pcp.Seconds})))
	h.Await(t, "code:500", "pminfo", "-f", "hub.shop.prom.http_requests_total")

	printed := awaitAlerts(t, h.PMCD, "poller.pmie", []string{"postgres.poll", "hub.shop.poll"}, "down: broken", "last_error: broken", "slow to poll: sluggish")
	h.Setenv("PCP_DERIVED_CONFIG", derived)
	printed += awaitAlerts(t, h.PMCD, "hub.pmie", nil, "down: gone", "requests fail", "shop's p99 is")
	if strings.Contains(printed, "sound") || strings.Contains(printed, " shop\n") || strings.Contains(printed, "rror ") {
		t.Errorf("pmie printed:\n%s", printed)
	}
}

func TestTheRulesForTheScraperFire(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	for name, commands := range map[string]string{"broken": "exit 1", "sluggish": "sleep 1.1; echo n 1", "sound": "echo n 1"} {
		pcplab.Check(t, omlab.WriteSource(tree, name+".sh", "#!/bin/sh\n"+commands+"\n"))
	}
	d := tree.Start(t, omlab.Go(t, "-t", "60")) // A busy machine must not take the sound source down.
	d.Await(t, "value 1", "pminfo", "-f", "openmetrics.sluggish.n")
	// A source is scraped only while a client wants it.
	d.Background(t, "sh", "-c", "while sleep 0.2; do pminfo -f openmetrics >/dev/null; done")
	printed := awaitAlerts(t, d, "openmetrics.pmie", nil, "down: broken", "status: broken", "slow to scrape: sluggish")
	if strings.Contains(printed, " control") || strings.Contains(printed, "down: sound") {
		t.Errorf("pmie printed:\n%s", printed)
	}
}
