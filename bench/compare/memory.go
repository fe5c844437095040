package main

import (
	"os"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startAndFetch returns an agent that has served r's fetches, and has saved its ids if it keeps any.
func (l *lab) startAndFetch(p program, r row) (*session, error) {
	s, err := l.start(p, r)
	if err != nil {
		return nil, err
	}
	if _, err := s.turn((*session).fetch, r.repeats); err != nil {
		return nil, err
	}
	return s, s.awaitSavedIDs()
}

// awaitSavedIDs waits for the file that the Go agent writes some time after its first fetch.
func (s *session) awaitSavedIDs() error {
	if !s.savesIDs {
		return nil
	}
	return pcplab.Poll(func() error {
		_, err := os.Stat(idFile(s.tree))
		return err
	})
}

// peakOf returns the median peak memory of a new agent in each round.
func (l *lab) peakOf(p program, r row) (float64, error) {
	peaks := make([]float64, r.rounds)
	for i := range peaks {
		s, err := l.startAndFetch(p, r)
		if err != nil {
			return 0, err
		}
		if peaks[i], err = measure.MemoryBytes(s.process.PID(), "VmHWM"); err != nil {
			return 0, err
		}
		if err := l.cleanUp(); err != nil {
			return 0, err
		}
	}
	return measure.Median(peaks), nil
}

func peakMemory(l *lab, r row) (result, error) {
	return compareBytes(l, r, func(p program) (float64, error) { return l.peakOf(p, r) })
}

// compareBytes measures a size for each of the row's programs.
func compareBytes(l *lab, r row, measure func(program) (float64, error)) (res result, err error) {
	var sizes [len(res.Cells)]float64
	for i, p := range l.programs(r) {
		if sizes[i], err = measure(p); err != nil {
			return result{}, err
		}
		res.Cells[i] = formatBytes(sizes[i])
	}
	res.Bytes, res.Ratio = sizes[0], sizes[0]/sizes[1]
	return res, nil
}
