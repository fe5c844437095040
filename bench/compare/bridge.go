package main

import (
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var bridgeSection = section{
	title: "Prometheus metrics, CPU time of all processes", columns: []string{"prombridge and the hub", "promhttp and pmdaopenmetrics"}, ratio: "Bridge / scrape",
	rows: []row{
		{id: "bridge/50k", title: "20 families of 2,500 series, Gather included", target: 0.7, measure: bridgeAgainstScrape, spec: plain(20, 2500), rounds: 9, repeats: 3},
	},
}

// bridgeAgainstScrape compares two ways for one service's counters to reach pmcd.
func bridgeAgainstScrape(l *lab, r row) result {
	service, address := pcplab.Build(l, "./bench/service"), l.address()
	hub, _ := l.startOTLPHub(r.spec, traffic{})
	tree, scraper := l.newTree(r.spec), omlab.Go(l, "--max-age", "0", "-t", "30")
	scraper.Options = patient
	check(omlab.WriteSource(tree, "bench.url", "http://"+address+"/metrics\n"))
	return compare(r,
		l.serviceCPUTimer(hub.PMCD, r, "hub.bench", service),
		l.serviceCPUTimer(tree.Start(l, scraper), r, "openmetrics.bench", service, address))
}

// serviceCPUTimer starts a service, and times a fetch by the CPU time of it, pmcd and pmcd's agent.
func (l *lab) serviceCPUTimer(d *pcplab.PMCD, r row, root string, argv ...string) turnTimer {
	service := must(d.Launch(l.command(d.Tree, argv...)))
	fetch := l.subtreeTimer(d, root, r.spec)
	return byCPU(func() { runTurns(r.repeats, fetch) }, r.repeats, service.PID(), onlyChild(d.PID()), d.PID())
}
