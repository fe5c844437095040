package main

import "time"

// idleCPU watches agents that have served some fetches, for a second a round.
func idleCPU(l *lab, r row) result {
	pids := eachProgram(l, r, func(p program) int { return l.startAndFetch(p, r).process.PID() })
	window := time.Duration(r.rounds) * l.pacedInterval
	time.Sleep(window / 5) // for the work that the fetches left behind
	return watchIdle(window, pids...)
}

// watchIdle gives the CPU time of each process over a window. Its ratio is the first one's share of one core.
func watchIdle(window time.Duration, pids ...int) (res result) {
	var before []time.Duration
	for _, pid := range pids {
		before = append(before, cpuTime(pid))
	}
	time.Sleep(window)
	for i, pid := range pids {
		share := (cpuTime(pid) - before[i]).Seconds() / window.Seconds()
		res.Cells[i] = digits(share*1e6) + " µs/s"
		if i == 0 {
			res.Ratio = share
		}
	}
	return res
}
