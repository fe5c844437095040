package main

var pacedHubSection = section{
	title: "Publishing at that pace", columns: []string{"This", "Pipe agent"}, ratio: "Ratio",
	rows: []row{
		pacedHubRow("service/10x10", "CPU time of the service, 10 × 10", 1.5, pacedService, 10),
		pacedHubRow("service/10x1k", "CPU time of the service, 10 × 1,000", 1.5, pacedService, 1000),
		pacedHubRow("hub/10x10", "CPU time of the hub, 10 × 10", 2.5, pacedHub, 10),
		pacedHubRow("hub/10x1k", "CPU time of the hub, 10 × 1,000", 2.5, pacedHub, 1000),
	},
}

func pacedHubRow(id, title string, target float64, setup pacedSetup, instances int) row {
	return row{
		id: "paced/" + id + "/cpu", title: title, target: target,
		measure: pacedCPU, paced: []pacedSetup{setup, pacedGo}, spec: plain(10, instances), rounds: pacedRounds,
	}
}

var (
	pacedService = publishedSetup("service", func(h benchHub) int { return h.services[0].PID() })
	pacedHub     = publishedSetup("hub", func(h benchHub) int { return h.pid })
)

// publishedSetup has a client fetch from one service, through pmcd and a hub, and watches one of those processes.
func publishedSetup(name string, watched func(benchHub) (pid int)) pacedSetup {
	return pacedSetup{name, func(l *lab, r row) (turnTimer, int) {
		h := l.startServices(r.spec, "bench")
		return l.startClient(h.PMCD, r.spec, 1, "hub.bench"), watched(h)
	}}
}
