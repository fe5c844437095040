package poll

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/redact"
	"github.com/pmdago/pmda/pcp"
)

// A Target has the fields of pmda.Target.
type Target struct {
	Name, Addr, Secret string
	Labels             pcp.Labels
	Settings           Settings
}

// Settings maps each pmda.TargetSetting of a target to its value. It is never changed.
type Settings map[any]any

// A target is a Target as a Set holds it. Only its labels change once it is there.
type target[R any] struct {
	Target
	secrets         redact.Secrets
	unnamed         bool   // it was given no name that can be shown
	numbered        bool   // nor does its address give one
	earlierFailures uint64 // of the targets that had its name, as clients see one counter
	job             refresh.Job[R]
	kept            *kept // only the job touches it
}

// SetTargets replaces the targets, all or none. One whose name, address, secret
// and settings are as before keeps its connections and its outcome.
func (s *Set[R]) SetTargets(targets []Target) error {
	fresh := make([]*target[R], len(targets))
	for i, given := range targets {
		if given.Name == "" && given.Addr == "" {
			return fmt.Errorf("target %d has no name and no address", i+1)
		}
		if err := given.Labels.Validate(); err != nil {
			return fmt.Errorf("target %d: %w", i+1, err)
		}
		fresh[i] = s.newTarget(given)
	}
	labelsChanged, err := s.replace(fresh)
	if labelsChanged != nil {
		labelsChanged()
	}
	return err
}

func (s *Set[R]) newTarget(given Target) *target[R] {
	t := &target[R]{Target: given}
	t.Labels = slices.Clone(given.Labels)
	t.hideSecrets()
	t.job.Run = func(ctx context.Context) (R, error) { return s.read(ctx, t) }
	t.job.Report = func(before, after refresh.Health) { s.report(t, before, after) }
	t.kept = newKept(context.Background(), &s.working)
	t.job.OnIdle = t.dropKept // The server might drop a connection, which would fail the next poll.
	return t
}

// dropKept closes the connections in the background. No Read may be using them.
func (t *target[R]) dropKept() {
	t.kept.drop()
	t.kept = newKept(context.Background(), t.kept.working)
}

// replace returns the function that announces new labels, if there are any.
func (s *Set[R]) replace(fresh []*target[R]) (labelsChanged func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.name(fresh); err != nil {
		return nil, err
	}
	removed := make(map[string]*target[R], len(s.targets))
	for _, t := range s.targets {
		removed[t.Name] = t
	}
	polling := !s.policy.OnDemand && time.Since(s.lastAsked) < s.policy.IdleTimeout
	for i, t := range fresh {
		if old := removed[t.Name]; old != nil {
			if s.agent != nil && !slices.Equal(old.Labels, t.Labels) {
				labelsChanged = s.agent.LabelsChanged
			}
			if old.Addr == t.Addr && old.Secret == t.Secret && reflect.DeepEqual(old.Settings, t.Settings) {
				old.Labels, fresh[i] = t.Labels, old
				delete(removed, t.Name)
				continue
			}
			old.job.Reset(s.policy)
			t.earlierFailures = old.earlierFailures + old.job.State().Failures
		}
		if t.job.Reset(s.policy); polling {
			t.job.Start(0)
		}
	}
	for _, t := range removed {
		t.job.Reset(s.policy)
	}
	s.targets = fresh
	return labelsChanged, nil
}
