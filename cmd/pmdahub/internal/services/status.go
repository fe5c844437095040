package services

import "time"

// A Status is the state of one service, for its operator.
type Status struct {
	Name        string
	User        User // of its latest serving process, or else its owner
	Replicas    int  // processes that serve
	Connections int  // those, and processes that are starting or standing by

	Metrics, Instances int
	ReplyBytes         uint64 // of its last fetch

	Fetches, Errors uint64
	FetchTime       time.Duration
	LastError       string
}

// Statuses returns, by name, the services that have not been forgotten.
func (t *Table) Statuses() (statuses []Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sortedServices() {
		status := Status{
			Name: s.name, User: User{UID: s.owner}, Replicas: len(s.serving), Connections: len(s.processes),
			ReplyBytes: s.replyBytes.Load(), Fetches: s.fetches.Load(), Errors: s.faults.Load(),
			FetchTime: time.Duration(s.fetchNanos.Load()), LastError: s.lastFault,
		}
		for _, p := range s.serving {
			status.User = p.who.User
			status.Instances += int(p.instances.Load())
		}
		for _, m := range s.metrics {
			if m.state == listed {
				status.Metrics++
			}
		}
		if status.Metrics+status.Connections > 0 {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
