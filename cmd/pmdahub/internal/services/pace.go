package services

import (
	"sync"
	"time"
)

// A pace tracks whether a process is worth waiting for. pmcd serves one request
// at a time, so each wait holds up every client of every agent.
//
// Slow answers add to a score and quick ones take from it. One missed deadline or
// three slow answers make a process slow, and so does being slow half the time.
type pace struct {
	mu        sync.Mutex // guards the fields below
	score     int
	lastQuick time.Duration // what the last answer took, or 0 if it was slow
}

const (
	slowPoints   = 4
	latePoints   = 12
	slowAbove    = 8
	maxScore     = 16
	shortestWait = 20 * time.Millisecond
)

// limitedWait reports whether the process is slow, and if so how long to wait for it.
// One that has recovered is waited for while its score falls.
func (p *pace) limitedWait() (wait time.Duration, slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return shortestWait + 2*p.lastQuick, p.score > slowAbove
}

// note scores an answer, and reports whether it has made the process slow.
func (p *pace) note(took, threshold time.Duration, late bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.score
	switch {
	case late:
		p.score, p.lastQuick = min(p.score+latePoints, maxScore), 0
	case took > threshold:
		p.score, p.lastQuick = min(p.score+slowPoints, maxScore), 0
	default:
		p.score, p.lastQuick = max(p.score-1, 0), took
	}
	return before <= slowAbove && p.score > slowAbove
}
