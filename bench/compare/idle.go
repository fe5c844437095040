package main

import "time"

// idleCPU watches agents that have served some fetches, for a second a round.
// Its ratio is the Go agent's share of one core.
func idleCPU(l *lab, r row) (res result, err error) {
	var agents []*session
	for _, p := range l.programs(r) {
		s, err := l.startAndFetch(p, r)
		if err != nil {
			return res, err
		}
		agents = append(agents, s)
	}
	window := time.Duration(r.rounds) * time.Second
	time.Sleep(window / 5) // for the work that the fetches left behind

	before := make([]time.Duration, len(agents))
	for i, s := range agents {
		if before[i], err = cpuTime(s.process.PID()); err != nil {
			return res, err
		}
	}
	time.Sleep(window)
	for i, s := range agents {
		after, err := cpuTime(s.process.PID())
		if err != nil {
			return res, err
		}
		share := (after - before[i]).Seconds() / window.Seconds()
		res.Cells[i] = digits(share*1e6) + " µs/s"
		if i == 0 {
			res.Ratio = share
		}
	}
	return res, nil
}
