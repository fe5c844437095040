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
type turnTimer func() (time.Duration, error)

// runRounds calls each timer once in each round, and returns the seconds by
// timer and round. The order rotates, so that none always follows another.
func runRounds(rounds int, timers []turnTimer) ([][]float64, error) {
	seconds := make([][]float64, len(timers))
	for round := range rounds {
		for turn := range timers {
			i := (round + turn) % len(timers)
			runtime.GC() // now, rather than during the turn
			took, err := timers[i]()
			if err != nil {
				return nil, err
			}
			seconds[i] = append(seconds[i], took.Seconds())
		}
	}
	return seconds, nil
}

// compare times programs in turn. The ratio is of the first to the second.
func (l *lab) compare(r row, programs []program, prepare func(program) (turnTimer, error)) (result, error) {
	var timers []turnTimer
	for _, p := range programs {
		c, err := prepare(p)
		if err != nil {
			return result{}, err
		}
		timers = append(timers, c)
	}
	seconds, err := runRounds(r.rounds, timers)
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), nil
}

// timeResult summarises seconds by agent and round. The ratio is of the first agent to the second.
func timeResult(seconds ...[]float64) result {
	res := result{Ratio: measure.MedianRatio(seconds[0], seconds[1])}
	for i, samples := range seconds {
		res.Cells[i] = formatSeconds(measure.Median(samples))
	}
	return res
}

// warmTimer starts an agent for r, and warms it up with two turns.
func (l *lab) warmTimer(p program, r row, ask request) (turnTimer, error) {
	s, err := l.start(p, r)
	if err != nil {
		return nil, err
	}
	if _, err := s.turn(ask, 2*r.repeats); err != nil {
		return nil, err
	}
	turn := func() (time.Duration, error) { return s.turn(ask, r.repeats) }
	if r.cpu {
		return byCPU(turn, r.repeats, s.process.PID())
	}
	return turn, nil
}

// roundTrips compares the time of a request to agents that are warmed up.
func roundTrips(ask request) method {
	return func(l *lab, r row) (result, error) {
		return l.compare(r, l.programs(r), func(p program) (turnTimer, error) { return l.warmTimer(p, r, ask) })
	}
}

// newProcessTimer returns a turnTimer that starts a new agent for each turn.
func (l *lab) newProcessTimer(p program, r row, limit time.Duration, work request) turnTimer {
	return func() (took time.Duration, err error) {
		s, err := l.start(p, r)
		if err != nil {
			return 0, err
		}
		err = s.within(limit, func() (err error) {
			took, err = work(s)
			return err
		})
		return took, errors.Join(err, s.tree.Close())
	}
}

// oncePerProcess compares work that an agent does only once.
func oncePerProcess(work func(*session, row) (time.Duration, error)) method {
	return func(l *lab, r row) (result, error) {
		return l.compare(r, l.programs(r), func(p program) (turnTimer, error) {
			return l.newProcessTimer(p, r, time.Minute, func(s *session) (time.Duration, error) { return work(s, r) }), nil
		})
	}
}

// firstFetch times an agent from its start to its first values.
func firstFetch(s *session, _ row) (time.Duration, error) {
	if _, err := s.ask(s.fetchRequest); err != nil {
		return 0, err
	}
	return time.Since(s.started), s.checkFetch()
}

// timeCOnce gives C one turn at work that would take it minutes, and stops it
// at pmcd's timeout. It returns the time spent, and the table's cell for it.
func (l *lab) timeCOnce(r row, work request) (seconds float64, cell string, err error) {
	took, err := l.newProcessTimer(l.cAgent, r, pmcdTimeout, work)()
	if errors.Is(err, errTooSlow) {
		return pmcdTimeout.Seconds(), fmt.Sprintf("over %g s", pmcdTimeout.Seconds()), nil
	}
	return took.Seconds(), formatSeconds(took.Seconds()), err
}

// boundedFirstFetch is oncePerProcess(firstFetch) with C stopped at pmcd's timeout.
func boundedFirstFetch(l *lab, r row) (result, error) {
	work := func(s *session) (time.Duration, error) { return firstFetch(s, r) }
	seconds, err := runRounds(r.rounds, []turnTimer{l.newProcessTimer(l.goAgent, r, time.Minute, work)})
	if err != nil {
		return result{}, err
	}
	ours := measure.Median(seconds[0])
	theirs, cell, err := l.timeCOnce(r, work)
	return result{Cells: cells{formatSeconds(ours), cell}, Ratio: ours / theirs, AtMost: theirs == pmcdTimeout.Seconds()}, err
}

// shareOfTimeout sets the slowest fetch, the first one included, against pmcd's timeout.
func shareOfTimeout(l *lab, r row) (result, error) {
	var slowest time.Duration
	s, err := l.start(l.goAgent, r)
	if err != nil {
		return result{}, err
	}
	for range r.rounds {
		took, err := s.turn((*session).fetch, 1)
		if err != nil {
			return result{}, err
		}
		slowest = max(slowest, took)
	}
	_, cell, err := l.timeCOnce(r, (*session).fetch)
	return result{Cells: cells{formatSeconds(slowest.Seconds()), cell}, Ratio: slowest.Seconds() / pmcdTimeout.Seconds()}, err
}
