package main

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
)

// pmcdTimeout is how long pmcd waits for a reply by default. A row that C
// cannot finish in reasonable time gives it this long.
const pmcdTimeout = 5 * time.Second

// A turnTimer gives one agent its turn in a round, and says how long the work took.
type turnTimer func() time.Duration

// runRounds calls each timer once in each round, and returns the seconds by
// timer and round. The order rotates, so that none always follows another.
func runRounds(rounds int, timers ...turnTimer) [][]float64 {
	seconds := make([][]float64, len(timers))
	for round := range rounds {
		for turn := range timers {
			i := (round + turn) % len(timers)
			runtime.GC() // now, rather than during the turn
			seconds[i] = append(seconds[i], timers[i]().Seconds())
		}
	}
	return seconds
}

// runTurns returns the median of n turns that follow each other at once.
func runTurns(n int, turn turnTimer) time.Duration {
	times := make([]float64, n)
	for i := range times {
		times[i] = float64(turn())
	}
	return time.Duration(measure.Median(times))
}

// compare gives timers r's rounds. The ratio is of the first to the second.
func compare(r row, timers ...turnTimer) result { return timeResult(runRounds(r.rounds, timers...)) }

// timeResult summarises seconds by agent and round. The ratio is of the first agent to the second.
func timeResult(seconds [][]float64) result {
	res := result{Ratio: measure.MedianRatio(seconds[0], seconds[1])}
	for i, samples := range seconds {
		res.Cells[i] = formatSeconds(measure.Median(samples))
	}
	return res
}

// warmUp takes two turns, and returns the timer.
func warmUp(turn turnTimer) turnTimer {
	turn()
	turn()
	return turn
}

// warmTimer starts an agent for r, and warms it up.
func (l *lab) warmTimer(p program, r row, ask request) turnTimer {
	s := l.start(p, r)
	turn := warmUp(func() time.Duration { return s.turn(ask, r.repeats) })
	if r.cpu {
		return byCPU(func() { turn() }, r.repeats, s.process.PID())
	}
	return turn
}

// roundTrips compares the time of a request to agents that are warmed up.
func roundTrips(ask request) method {
	return func(l *lab, r row) result {
		return compare(r, eachProgram(l, r, func(p program) turnTimer { return l.warmTimer(p, r, ask) })...)
	}
}

// newProcessTimer returns a turnTimer that starts a new agent for each turn.
func (l *lab) newProcessTimer(p program, r row, limit time.Duration, work request) turnTimer {
	return func() (took time.Duration) {
		check(l.try(func() {
			s := l.start(p, r)
			s.within(limit, func() { took = work(s) })
		}))
		return took
	}
}

// oncePerProcess compares work that an agent does only once.
func oncePerProcess(work request) method {
	return func(l *lab, r row) result {
		return compare(r, eachProgram(l, r, func(p program) turnTimer { return l.newProcessTimer(p, r, time.Minute, work) })...)
	}
}

// firstFetch times an agent from its start to its first values.
func firstFetch(s *session) time.Duration {
	s.ask(s.fetchRequest)
	took := time.Since(s.started)
	s.checkFetch()
	return took
}

// timeCOnce gives C one turn at work that would take it minutes, and stops it
// at pmcd's timeout. It returns the time spent, and the table's cell for it.
func (l *lab) timeCOnce(r row, work request) (took time.Duration, cell string) {
	err := catch(func() { took = l.newProcessTimer(l.cAgent, r, pmcdTimeout, work)() })
	if errors.Is(err, errTooSlow) {
		return pmcdTimeout, fmt.Sprintf("over %g s", pmcdTimeout.Seconds())
	}
	check(err)
	return took, formatSeconds(took.Seconds())
}

// boundedFirstFetch is oncePerProcess(firstFetch) with C stopped at pmcd's timeout.
func boundedFirstFetch(l *lab, r row) result {
	ours := measure.Median(runRounds(r.rounds, l.newProcessTimer(l.goAgent, r, time.Minute, firstFetch))[0])
	theirs, cell := l.timeCOnce(r, firstFetch)
	return result{Cells: cells{formatSeconds(ours), cell}, Ratio: ours / theirs.Seconds(), AtMost: theirs == pmcdTimeout}
}

// shareOfTimeout sets the slowest fetch, the first one included, against pmcd's timeout.
func shareOfTimeout(l *lab, r row) result {
	var slowest time.Duration
	s := l.start(l.goAgent, r)
	for range r.rounds {
		slowest = max(slowest, s.turn((*session).fetch, 1))
	}
	_, cell := l.timeCOnce(r, (*session).fetch)
	return result{Cells: cells{formatSeconds(slowest.Seconds()), cell}, Ratio: slowest.Seconds() / pmcdTimeout.Seconds()}
}
