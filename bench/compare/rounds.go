package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// pmcdTimeout is how long pmcd waits for a reply by default. A row that C
// cannot finish in reasonable time gives it this long.
const pmcdTimeout = 5 * time.Second

// A contender takes one turn, and says how long its work took.
type contender func() (time.Duration, error)

// race gives each contender a turn in each round, and returns the seconds by
// contender and round. The order rotates, so that none always follows another.
func race(rounds int, contenders []contender) ([][]float64, error) {
	seconds := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			runtime.GC() // now, rather than during the turn
			took, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			seconds[i] = append(seconds[i], took.Seconds())
		}
	}
	return seconds, nil
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// medianRatio pairs the samples by round, which cancels slow changes in the machine's speed.
func medianRatio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for i := range ratios {
		ratios[i] = a[i] / b[i]
	}
	return median(ratios)
}

// compare races the row's programs. enter prepares one of them.
func (l *lab) compare(r row, enter func(program) (contender, error)) (result, error) {
	var contenders []contender
	for _, p := range l.programs(r) {
		c, err := enter(p)
		if err != nil {
			return result{}, err
		}
		contenders = append(contenders, c)
	}
	seconds, err := race(r.rounds, contenders)
	if err != nil {
		return result{}, err
	}
	res := result{ratio: medianRatio(seconds[0], seconds[1])}
	for i, samples := range seconds {
		res.cells[i] = formatSeconds(median(samples))
	}
	return res, nil
}

// steady starts an agent for r, and warms it up with two turns.
func (l *lab) steady(p program, r row, ask request) (contender, error) {
	s, err := l.start(p, r)
	if err != nil {
		return nil, err
	}
	if _, err := s.turn(ask, 2*r.repeats); err != nil {
		return nil, err
	}
	turn := func() (time.Duration, error) { return s.turn(ask, r.repeats) }
	if r.cpu {
		return s.byCPU(turn, r.repeats)
	}
	return turn, nil
}

// roundTrips compares the time of a request to agents that are warmed up.
func roundTrips(ask request) method {
	return func(l *lab, r row) (result, error) {
		return l.compare(r, func(p program) (contender, error) { return l.steady(p, r, ask) })
	}
}

// fresh returns a contender that starts a new agent for each turn.
func (l *lab) fresh(p program, r row, limit time.Duration, work request) contender {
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

// lifetimes compares work that an agent does only once.
func lifetimes(work func(*session, row) (time.Duration, error)) method {
	return func(l *lab, r row) (result, error) {
		return l.compare(r, func(p program) (contender, error) {
			return l.fresh(p, r, time.Minute, func(s *session) (time.Duration, error) { return work(s, r) }), nil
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

// cutShort gives C one turn at work that would take it minutes, and stops it
// at pmcd's timeout. It returns the time spent, and the table's cell for it.
func (l *lab) cutShort(r row, work request) (seconds float64, cell string, err error) {
	took, err := l.fresh(l.cAgent, r, pmcdTimeout, work)()
	if errors.Is(err, errTooSlow) {
		return pmcdTimeout.Seconds(), fmt.Sprintf("over %g s", pmcdTimeout.Seconds()), nil
	}
	return took.Seconds(), formatSeconds(took.Seconds()), err
}

// boundedFirstFetch is lifetimes(firstFetch) with C cut short.
func boundedFirstFetch(l *lab, r row) (result, error) {
	work := func(s *session) (time.Duration, error) { return firstFetch(s, r) }
	seconds, err := race(r.rounds, []contender{l.fresh(l.goAgent, r, time.Minute, work)})
	if err != nil {
		return result{}, err
	}
	ours := median(seconds[0])
	theirs, cell, err := l.cutShort(r, work)
	return result{cells: cells{formatSeconds(ours), cell}, ratio: ours / theirs, atMost: theirs == pmcdTimeout.Seconds()}, err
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
	_, cell, err := l.cutShort(r, (*session).fetch)
	return result{cells: cells{formatSeconds(slowest.Seconds()), cell}, ratio: slowest.Seconds() / pmcdTimeout.Seconds()}, err
}
