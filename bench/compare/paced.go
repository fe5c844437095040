package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
)

const (
	pacedRounds = 31

	// settlingRounds come before the measured ones, so that no work is left over from start-up.
	settlingRounds = 3
)

// pacedRows compare the Go and C agents at one fetch a second.
func pacedRows() []row {
	sizes := []struct {
		id, title  string
		spec       workload.Spec
		cpu, reply float64
	}{
		{"1x1", "1 × 1", plain(1, 1), 1.2, 1.1},
		{"10x10", "10 × 10", plain(10, 10), 1.2, 1.1},
		{"10x1k", "10 × 1,000", plain(10, 1000), 0.3, 0.25},
	}
	var cpuRows, replyRows []row
	for _, over := range []transport{"", overUnix} {
		name := cmp.Or(string(over), "pipe")
		for _, size := range sizes {
			id, title := fmt.Sprintf("paced/%s/%s/", name, size.id), size.title+", "+name
			r := row{spec: size.spec, over: over, paced: []pacedSetup{pacedGo, pacedC}, rounds: pacedRounds}
			r.id, r.title, r.target, r.measure = id+"cpu", "CPU time, "+title, size.cpu, pacedCPU
			cpuRows = append(cpuRows, r)
			r.id, r.title, r.target, r.measure = id+"reply", "Time to the reply, "+title, size.reply, pacedReply
			replyRows = append(replyRows, r)
		}
	}
	return append(cpuRows, replyRows...)
}

// A pacedSetup starts what one side of a paced row measures. It returns a
// timer of one checked fetch, and the process whose CPU time counts.
type pacedSetup struct {
	name  string
	start func(*lab, row) (fetch turnTimer, pid int)
}

var (
	pacedGo = pacedSetup{"Go", func(l *lab, r row) (turnTimer, int) { return l.startPaced(l.goAgent, r) }}
	pacedC  = pacedSetup{"C", func(l *lab, r row) (turnTimer, int) { return l.startPaced(l.cAgent, r) }}
)

func (l *lab) startPaced(p program, r row) (turnTimer, int) {
	r.repeats = 1
	s := l.startAndFetch(p, r)
	return func() time.Duration { return s.turn((*session).fetch, 1) }, s.process.PID()
}

// A pacedKey identifies a series. Rows with the same key share one.
type pacedKey struct {
	setup string
	spec  workload.Spec
	over  transport
}

// A pacedSeries is the fetches of one running setup.
type pacedSeries struct {
	fetch turnTimer
	pid   int

	used       time.Duration // the CPU time at the last reading
	cpu, reply []float64     // seconds, by round
	err        error         // what ended the series early
}

// measurePaced runs the setups of all paced rows together, so that they share
// the waits between fetches. Each has its own part of the second, and so finds
// the machine idle. A setup's failure ends only its own series.
func (l *lab) measurePaced(rows []row) {
	l.paced = map[pacedKey]*pacedSeries{}
	var all []*pacedSeries
	rounds := 0
	for _, r := range rows {
		for _, setup := range r.paced {
			rounds = max(rounds, r.rounds)
			if key := (pacedKey{setup.name, r.spec, r.over}); l.paced[key] == nil {
				s := new(pacedSeries)
				s.do(func() { s.fetch, s.pid = setup.start(l, r) })
				l.paced[key], all = s, append(all, s)
			}
		}
	}
	if all == nil {
		return
	}
	ticker := time.NewTicker(l.pacedInterval / time.Duration(len(all)))
	defer ticker.Stop()
	// One more round reads the CPU time that followed the last measured fetch.
	for range settlingRounds + rounds + 1 {
		runtime.GC() // now, rather than during a fetch
		for _, s := range all {
			s.do(s.readCPU)
			select {
			case <-ticker.C:
			case <-l.ctx.Done():
				check(context.Cause(l.ctx))
			}
			s.do(func() { s.reply = append(s.reply, s.fetch().Seconds()) })
		}
	}
	for _, s := range all {
		check(s.err) // to have the logs shown
	}
}

// do takes the next step of a series that has not failed.
func (s *pacedSeries) do(step func()) {
	if s.err == nil {
		s.err = catch(step)
	}
}

// readCPU records the CPU time that the previous fetch has caused, whenever it was spent.
func (s *pacedSeries) readCPU() {
	before := s.used
	if s.used = cpuTime(s.pid); len(s.reply) > 0 {
		s.cpu = append(s.cpu, (s.used - before).Seconds())
	}
}

// The methods of paced rows, which report what measurePaced found.
var (
	pacedCPU   = pacedFigure(func(s *pacedSeries) []float64 { return s.cpu })
	pacedReply = pacedFigure(func(s *pacedSeries) []float64 { return s.reply })
)

func pacedFigure(figure func(*pacedSeries) []float64) method {
	return func(l *lab, r row) result {
		var seconds [][]float64
		for _, setup := range r.paced {
			s := l.paced[pacedKey{setup.name, r.spec, r.over}]
			check(s.err)
			seconds = append(seconds, figure(s)[settlingRounds:][:r.rounds])
		}
		return timeResult(seconds)
	}
}
