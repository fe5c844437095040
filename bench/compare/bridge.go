package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

var bridgeSection = section{
	title: "Prometheus metrics, CPU time of all processes", columns: []string{"prombridge and the hub", "promhttp and pmdaopenmetrics"}, ratio: "Bridge / scrape",
	rows: []row{
		{id: "bridge/50k", title: "20 families of 2,500 series, Gather included", target: 0.7, measure: bridgeAgainstScrape, spec: plain(20, 2500), rounds: 9, repeats: 3},
	},
}

// bridgeAgainstScrape compares two ways for one service's counters to reach pmcd.
func bridgeAgainstScrape(l *lab, r row) (result, error) {
	service, buildErr := pcplab.BuildGo("./bench/service")
	port, portErr := pcplab.ReservePort()
	scraper, scraperErr := omlab.Go("--max-age", "0", "-t", "30")
	if err := errors.Join(buildErr, portErr, scraperErr); err != nil {
		return result{}, err
	}
	scraper.Options = []string{"-t", "60"}
	address := "127.0.0.1:" + strconv.Itoa(port)
	hub, _, err := l.startOTLPHub(r.spec, traffic{})
	if err != nil {
		return result{}, err
	}
	tree, err := l.newTree(r.spec)
	if err == nil {
		err = omlab.WriteSource(tree, "bench.url", "http://"+address+"/metrics\n")
	}
	if err != nil {
		return result{}, err
	}
	scraping, err := tree.StartPMCD(scraper)
	if err != nil {
		return result{}, err
	}
	bridged, bridgedErr := l.serviceCPUTimer(hub, r, "hub.bench", service)
	scraped, scrapedErr := l.serviceCPUTimer(scraping, r, "openmetrics.bench", service, address)
	if err := errors.Join(bridgedErr, scrapedErr); err != nil {
		return result{}, err
	}
	seconds, err := runRounds(r.rounds, []turnTimer{bridged, scraped})
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), nil
}

// serviceCPUTimer starts a service, and times a fetch by the CPU time of it, pmcd and pmcd's agent.
func (l *lab) serviceCPUTimer(d *pcplab.PMCD, r row, root string, argv ...string) (turnTimer, error) {
	service, err := d.Launch(l.command(d.Tree, argv...))
	if err != nil {
		return nil, err
	}
	fetch, err := l.subtreeTimer(d, root, r.spec, r.repeats)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, service.Output())
	}
	agent, err := measure.OnlyChild(d.PID())
	if err != nil {
		return nil, err
	}
	return byCPU(fetch, r.repeats, service.PID(), agent, d.PID())
}

// subtreeTimer waits until the metrics below root have all the values of spec. It
// returns a timer whose turn is n fetches of them, and which gives the time of one.
func (l *lab) subtreeTimer(d *pcplab.PMCD, root string, spec workload.Spec, n int) (turnTimer, error) {
	client, err := pmcd.Dial(l.ctx, "unix", d.Socket(), pmcd.Options{})
	if err != nil {
		return nil, err
	}
	l.onCleanup(func() error {
		client.Close()
		return nil
	})
	var ids []pcp.PMID
	turn := func() (time.Duration, error) {
		began := time.Now()
		for range n {
			reply, err := client.Fetch(l.ctx, ids...)
			if err != nil {
				return 0, err
			}
			for _, v := range reply.Vectors {
				if len(v.Instances) != spec.Instances {
					return 0, fmt.Errorf("want %d values of %v", spec.Instances, v)
				}
			}
		}
		return time.Since(began) / time.Duration(n), nil
	}
	return turn, pcplab.Poll(func() error {
		metrics, err := client.Metrics(l.ctx, root)
		if err != nil || len(metrics) != spec.Metrics {
			return errors.Join(fmt.Errorf("%s has %d metrics, want %d", root, len(metrics), spec.Metrics), err)
		}
		ids = ids[:0]
		for _, m := range metrics {
			ids = append(ids, m.Desc.PMID)
		}
		_, err = turn()
		return err
	})
}
