package services

import (
	"sync"
	"time"
)

// A pace tracks whether a process is worth waiting for. pmcd serves one request
// at a time, so each wait holds up every client of every agent.
//
// Slow answers add to a score and quick fetches take from it. One missed deadline or
// three slow answers make a process slow, and so does being slow half the time.
type pace struct {
	mu        sync.Mutex // guards the fields below
	score     int
	lastQuick time.Duration // what the last quick fetch took, or 0 after a slow answer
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

// noteSlow scores a slow answer, and reports whether it has made the process slow.
func (p *pace) noteSlow(late bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, points := p.score, slowPoints
	if late {
		points = latePoints
	}
	p.score, p.lastQuick = min(p.score+points, maxScore), 0
	return before <= slowAbove && p.score > slowAbove
}

// noteQuickFetch scores a fetch that was not slow.
func (p *pace) noteQuickFetch(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.score, p.lastQuick = max(p.score-1, 0), took
}
