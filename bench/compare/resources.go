package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// procField returns the value in a /proc file of "name: value" lines.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

// peakBytes returns the most memory that the agent has had resident.
func (s *session) peakBytes() (float64, error) {
	field, err := procField(fmt.Sprintf("/proc/%d/status", s.process.PID()), "VmHWM")
	if err != nil {
		return 0, err
	}
	var kib float64
	_, err = fmt.Sscan(field, &kib)
	return kib * 1024, err
}

// cpuTime returns how long the agent's threads have run, to the nanosecond.
func (s *session) cpuTime() (time.Duration, error) {
	pattern := fmt.Sprintf("/proc/%d/task/*/schedstat", s.process.PID())
	threads, _ := filepath.Glob(pattern) // the pattern is well-formed
	if len(threads) == 0 {
		return 0, fmt.Errorf("%s: %w", pattern, os.ErrNotExist)
	}
	var total time.Duration
	for _, path := range threads {
		text, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		var ran time.Duration
		if _, err := fmt.Sscan(string(text), &ran); err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		total += ran
	}
	return total, nil
}

// byCPU returns a contender that reports the agent's CPU time for each of a turn's n requests.
func (s *session) byCPU(turn contender, n int) (contender, error) {
	last, err := s.cpuTime()
	return func() (time.Duration, error) {
		if _, err := turn(); err != nil {
			return 0, err
		}
		now, err := s.cpuTime()
		used := now - last
		last = now
		return used / time.Duration(n), err
	}, err
}

// exercised returns an agent that has served r's fetches, and has saved its ids if it keeps any.
func (l *lab) exercised(p program, r row) (*session, error) {
	s, err := l.start(p, r)
	if err != nil {
		return nil, err
	}
	if _, err := s.turn((*session).fetch, r.repeats); err != nil || p.name != l.goAgent.name {
		return s, err
	}
	return s, pcplab.Poll(func() error {
		_, err := os.Stat(idFile(s.tree))
		return err
	})
}

// peakOf returns the median peak memory of a new agent in each round.
func (l *lab) peakOf(p program, r row) (float64, error) {
	peaks := make([]float64, r.rounds)
	for i := range peaks {
		s, err := l.exercised(p, r)
		if err != nil {
			return 0, err
		}
		if peaks[i], err = s.peakBytes(); err != nil {
			return 0, err
		}
		if err := l.cleanUp(); err != nil {
			return 0, err
		}
	}
	return median(peaks), nil
}

func peakMemory(l *lab, r row) (res result, err error) {
	var peaks [len(res.cells)]float64
	for i, p := range l.programs(r) {
		if peaks[i], err = l.peakOf(p, r); err != nil {
			return res, err
		}
		res.cells[i] = digits(peaks[i]/1e6) + " MB"
	}
	res.ratio = peaks[0] / peaks[1]
	return res, nil
}

// idleCPU watches agents that have served some fetches, for a second a round.
// Its ratio is the Go agent's share of one core.
func idleCPU(l *lab, r row) (res result, err error) {
	var agents []*session
	for _, p := range l.programs(r) {
		s, err := l.exercised(p, r)
		if err != nil {
			return res, err
		}
		agents = append(agents, s)
	}
	window := time.Duration(r.rounds) * time.Second
	time.Sleep(window / 5) // for the work that the fetches left behind

	before := make([]time.Duration, len(agents))
	for i, s := range agents {
		if before[i], err = s.cpuTime(); err != nil {
			return res, err
		}
	}
	time.Sleep(window)
	for i, s := range agents {
		after, err := s.cpuTime()
		if err != nil {
			return res, err
		}
		share := (after - before[i]).Seconds() / window.Seconds()
		res.cells[i] = digits(share*1e6) + " µs/s"
		if i == 0 {
			res.ratio = share
		}
	}
	return res, nil
}
