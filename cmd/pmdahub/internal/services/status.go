package services

import (
	"time"

	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// A Status is the state of one service, for its operator.
type Status struct {
	Name        string
	User        User // of its latest serving process, or else its owner
	Replicas    int  // processes that serve
	Connections int  // those, and processes that are starting or standing by

	Metrics, Instances int
	ReplyBytes         uint64       // of its last fetch
	Labels             []pcp.Labels // of each process that serves
	Held               quota.Amount // against its limits

	Fetches, Errors uint64
	FetchTime       time.Duration
	LastError       string

	LastPush       time.Time // zero if there has been none
	RejectedPoints uint64
}

// Statuses returns, by name, the services that have not been forgotten.
func (t *Table) Statuses() (statuses []Status) {
	pushed := map[int]Receiver{} // by the place of its status
	t.mu.Lock()
	for _, s := range t.sortedServices() {
		status := Status{
			Name: s.name, User: User{UID: s.owner}, Replicas: len(s.serving), Connections: len(s.processes),
			ReplyBytes: s.replyBytes.Load(), Fetches: s.fetches.Load(), Errors: s.faults.Load(),
			FetchTime: time.Duration(s.fetchNanos.Load()), LastError: s.lastFault, Held: s.quota.Held(),
		}
		for _, p := range s.serving {
			status.User, status.Labels = p.who.User, append(status.Labels, p.view.labels)
			status.Instances += p.quota.Held()[quota.Series]
		}
		for _, m := range s.metrics {
			if m.state == listed {
				status.Metrics++
			}
		}
		for _, p := range s.processes {
			if source, is := p.source.(Receiver); is {
				pushed[len(statuses)] = source
			}
		}
		if s.user != nil {
			statuses = append(statuses, status)
		}
	}
	t.mu.Unlock()
	for i, source := range pushed {
		source.Report(&statuses[i])
	}
	return statuses
}
