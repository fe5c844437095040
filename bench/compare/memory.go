package main

import (
	"os"

	"github.com/pmdago/pmda/bench/internal/measure"
)

// startAndFetch returns an agent that has served r's fetches, and has saved its ids if it keeps any.
func (l *lab) startAndFetch(p program, r row) *session {
	s := l.start(p, r)
	s.turn((*session).fetch, r.repeats)
	s.awaitSavedIDs()
	return s
}

// awaitSavedIDs waits for the file that the Go agent writes some time after its first fetch.
func (s *session) awaitSavedIDs() {
	if s.savesIDs {
		await(func() { must(os.Stat(idFile(s.tree))) })
	}
}

// peakOf returns the median peak memory of a new agent in each round.
func (l *lab) peakOf(p program, r row) float64 {
	peaks := make([]float64, r.rounds)
	for i := range peaks {
		check(l.try(func() { peaks[i] = peakBytes(l.startAndFetch(p, r).process.PID()) }))
	}
	return measure.Median(peaks)
}

func peakMemory(l *lab, r row) result {
	return bytesResult(eachProgram(l, r, func(p program) float64 { return l.peakOf(p, r) })...)
}

// bytesResult shows sizes. The ratio is of the first to the second, if there is one.
func bytesResult(sizes ...float64) result {
	res := result{Bytes: sizes[0]}
	for i, size := range sizes {
		res.Cells[i] = formatBytes(size)
	}
	if len(sizes) > 1 {
		res.Ratio = sizes[0] / sizes[1]
	}
	return res
}
