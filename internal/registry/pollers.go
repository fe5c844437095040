package registry

import "github.com/pmdago/pmda/internal/refresh/poll"

// countAgents starts the pollers when the first agent attaches, and stops them
// when the last detaches.
func (r *Registry) countAgents(change int) {
	var unused removed
	r.mu.Lock()
	r.agents += change
	for _, src := range r.sources {
		if r.agents > 0 {
			r.startPoller(src)
		} else {
			unused.takePoller(src)
		}
	}
	r.mu.Unlock()
	unused.close()
}

// startPoller starts the poller of src, if it has one that should run. The caller
// holds the lock.
func (r *Registry) startPoller(src *Source) {
	if src.Poller != nil && !src.polling && r.agents > 0 {
		src.polling = true
		src.Poller.Start(r.agent.Polling)
	}
}

// takePoller notes that the poller of src, if it runs, is to be stopped. The
// caller holds the registry's lock.
func (r *removed) takePoller(src *Source) {
	if src.polling {
		src.polling, r.pollers = false, append(r.pollers, src.Poller)
	}
}

// PollNow has each poller read all its targets, and waits for that.
func (r *Registry) PollNow() {
	var pollers []poll.Runner
	r.mu.Lock()
	for _, src := range r.sources {
		if src.polling {
			pollers = append(pollers, src.Poller)
		}
	}
	r.mu.Unlock()
	for _, poller := range pollers {
		poller.PollNow()
	}
}
