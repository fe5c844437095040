package poll

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/refresh/redact"
	"github.com/pmdago/pmda/pcp"
)

// A Target has the fields of pmda.Target.
type Target struct {
	Name, Addr, Secret string
	Labels             pcp.Labels
}

// A target is a Target as a Set holds it.
type target[R any] struct {
	secrets redact.Secrets // never changed once the target is in a Set

	// Set.mu guards the rest.
	Target
	outcome[R]
	conns   *conns      // nil until a poll needs them
	timer   *time.Timer // for the next poll, if one is scheduled
	attempt *attempt    // from when a poll is queued until Read has returned
	removed bool
}

// An outcome is what the polls of a target have found.
type outcome[R any] struct {
	reading     R
	readAt      time.Time // of the last success
	polled      bool
	duration    time.Duration // of the last poll
	failures    uint64
	failuresRun int // since the last success
	lastError   string
	due         time.Time // of the next poll
}

// SetTargets replaces the targets, all or none. One whose name, address and
// secret are as before keeps its connections and its outcome.
func (s *Set[R]) SetTargets(targets []Target) error {
	fresh, err := newTargets[R](targets)
	if err != nil {
		return err
	}
	if labelsChanged := s.replace(fresh); labelsChanged != nil {
		labelsChanged()
	}
	return nil
}

func newTargets[R any](targets []Target) ([]*target[R], error) {
	fresh, place := make([]*target[R], len(targets)), make(map[string]int, len(targets))
	for i, given := range targets {
		t := &target[R]{Target: given}
		t.Labels = slices.Clone(given.Labels)
		t.secrets.Add(t.Secret)
		if t.Name = publicName(given, t.secrets.AddAddress(t.Addr)); t.Name == "" {
			return nil, fmt.Errorf("target %d has no name and no address", i+1)
		}
		if first, taken := place[t.Name]; taken {
			return nil, fmt.Errorf("targets %d and %d are both called %q; give each a name of its own", first+1, i+1, t.Name)
		}
		if err := t.Labels.Validate(); err != nil {
			return nil, fmt.Errorf("target %q: %w", t.Name, err)
		}
		fresh[i], place[t.Name] = t, i
	}
	return fresh, nil
}

// publicName returns the name of t, in which its address stands without credentials.
func publicName(t Target, publicAddress string) string {
	if t.Addr == "" {
		return t.Name
	}
	var secret redact.Secrets
	secret.AddPossible(t.Secret) // Some services take their token in the path.
	return strings.ReplaceAll(cmp.Or(t.Name, t.Addr), t.Addr, secret.Scrub(publicAddress))
}

// replace returns the function that announces new labels, if there are any.
func (s *Set[R]) replace(fresh []*target[R]) (labelsChanged func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	removed := make(map[string]*target[R], len(s.targets))
	for _, t := range s.targets {
		removed[t.Name] = t
	}
	for i, t := range fresh {
		old := removed[t.Name]
		if s.agent != nil && old != nil && !slices.Equal(old.Labels, t.Labels) {
			labelsChanged = s.agent.LabelsChanged
		}
		if old != nil && old.Addr == t.Addr && old.Secret == t.Secret {
			old.Labels, fresh[i] = t.Labels, old
			delete(removed, t.Name)
			continue
		}
		if old != nil {
			t.failures = old.failures // clients see one counter, which must not fall
		}
		s.schedule(t)
	}
	for _, t := range removed {
		t.removed = true
		s.halt(t)
	}
	s.targets = fresh
	return labelsChanged
}

// halt ends all work for t. The caller holds mu.
func (s *Set[R]) halt(t *target[R]) {
	stopTimer(&t.timer)
	if a := t.attempt; a != nil {
		if a.cancel(); !a.started {
			t.attempt = nil
			close(a.settled)
			close(a.returned)
		}
	}
	s.disconnect(t)
}

// disconnect closes t's connections in the background. The caller holds mu.
func (s *Set[R]) disconnect(t *target[R]) {
	if t.conns != nil {
		s.work(t.conns.close)
		t.conns = nil
	}
}
