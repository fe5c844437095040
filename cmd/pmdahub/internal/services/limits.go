package services

import (
	"cmp"
	"slices"

	"github.com/pmdago/pmda/internal/quota"
)

// Limits keep one process, service or user from using up the hub. A service gets at
// most half of what its user's other services leave, and a user likewise of the hub.
// A zero field has the default, which docs/hub.md states.
type Limits struct {
	Process, Service, User, Hub quota.Amount

	// ReplyBytes is the size of one reply of a process.
	ReplyBytes int

	// Recorded is the metrics that the recorded services list together. pmlogger
	// fetches them in one request, in which pmcd takes about 16,000.
	Recorded int
}

// Limits on the names of one metric.
const (
	maxNameDepth = 32
	maxAliases   = 16
)

// Limits on text, in bytes.
const (
	maxMetricName   = 1024
	maxInstanceName = 4096
	maxHelp         = 4096
	maxLabels       = 4096 // of one metric or instance domain, or the whole process
)

// The memory that is counted for a thing, beside its text.
const (
	instanceBytes = 160
	bindingBytes  = 256
)

func (l Limits) withDefaults() Limits {
	const MiB = 1 << 20
	return Limits{
		Process: cmp.Or(l.Process, quota.Amount{quota.Series: 1_000_000}),
		Service: cmp.Or(l.Service, quota.Amount{quota.Names: 10_000, quota.Text: 8 * MiB}),
		User: cmp.Or(l.User, quota.Amount{
			quota.Services: 1_000, quota.Connections: 2_000, quota.Names: 200_000, quota.Text: 48 * MiB,
			quota.Bytes: 512 * MiB, quota.Inactive: 500_000,
		}),
		Hub: cmp.Or(l.Hub, quota.Amount{
			quota.Services: 4_000, quota.Connections: 8_000, quota.Names: 500_000, quota.Text: 128 * MiB,
			quota.Bytes: 1024 * MiB, quota.Inactive: 1_000_000,
		}),
		ReplyBytes: cmp.Or(l.ReplyBytes, 64*MiB), Recorded: cmp.Or(l.Recorded, 10_000),
	}
}

// nameLimit gives recorded services equal shares, so that one cannot crowd out another.
func (s *service) nameLimit() int {
	limits := s.table.opts.Limits
	if recorded := s.table.opts.Recorded(); slices.Contains(recorded, s.name) {
		return min(limits.Service[quota.Names], limits.Recorded/len(recorded))
	}
	return limits.Service[quota.Names]
}

func (s *service) isRecorded() bool { return slices.Contains(s.table.opts.Recorded(), s.name) }

// All that follows needs the table's lock.

func (t *Table) quotaOf(uid int) *quota.Quota {
	if t.users[uid] == nil {
		t.users[uid] = t.quota.Share(User{UID: uid}.String(), t.opts.Limits.User)
	}
	return t.users[uid]
}

// chargeTo has the service count against a user, or with nil against the hub alone.
func (s *service) chargeTo(user *quota.Quota) {
	one := quota.Amount{quota.Services: 1}
	if s.user != nil {
		s.user.Release(one)
	}
	if s.user = user; user != nil {
		user.Force(one)
	}
	s.quota.MoveTo(cmp.Or(user, s.table.quota))
}

// size returns what a metric counts for.
func (m *metric) size() quota.Amount {
	size := quota.Amount{quota.Names: len(m.names), quota.Text: len(m.help)}
	for _, name := range m.names {
		size[quota.Text] += len(name)
	}
	return size
}

// setHelp changes a text of the service's, if there is room for it, and reports whether it did.
func (s *service) setHelp(help *string, to string) bool {
	if *help == to || s.quota.Take(quota.Amount{quota.Text: len(to) - len(*help)}) != nil {
		return false
	}
	*help = to
	return true
}
