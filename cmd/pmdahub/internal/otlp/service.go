package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
)

var (
	errSenders = fmt.Errorf("over the limit of %d processes for a service", maxSenders)

	// errRemoved says that a service has gone from the store, and must be looked up again.
	errRemoved = errors.New("the service has been removed")
)

// A serviceKey keeps users apart, as only the table knows who owns a name.
type serviceKey struct {
	name string // as it is spelled in the namespace
	uid  int
}

// A service is the senders that one user has under one name.
type service struct {
	key   serviceKey
	store *store
	room  budget

	// mu guards the fields below, and is held for the whole of a push. It comes
	// before the locks of senders and of the store.
	mu      sync.Mutex
	senders []*sender
	removed bool
}

// take applies a push. An error means that none of it was taken.
func (sv *service) take(p *push, result *outcome) error {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if sv.removed {
		return errRemoved
	}
	defer sv.removeIfEmpty()

	s := senderOf(p, sv.senders)
	if len(p.batches) == 0 && (s == nil || len(s.streams) == 0) {
		return nil // An SDK with nothing to say only shows that it is still there.
	}
	isNew := s == nil
	if isNew {
		var err error
		if s, err = sv.addSender(p); err != nil {
			return err
		}
	}
	// A late request from a process that has gone does not bring it back.
	if late := !isNew && p.last != 0 && p.last <= s.last; s.process != nil || !late {
		if err := sv.serve(s, p, isNew); err != nil {
			sv.removeSender(s)
			return err
		}
	}
	rejected := result.rejected
	s.take(p, sv.hasDoubles, result)
	s.note(p, s.clock.now())
	s.timer.Reset(s.clock.expire)
	if s.process != nil {
		if result.rejected > rejected {
			s.process.Fault(result.reason)
		}
		sv.announce(s, result)
	}
	return nil
}

// hasDoubles reports whether a sender has had doubles for a stream. Then so will
// the others, so that they all share one metric.
func (sv *service) hasDoubles(id streamID) bool {
	return slices.ContainsFunc(sv.senders, func(s *sender) bool { return s.byID[id] != nil && !s.byID[id].form.integer })
}

func (sv *service) addSender(p *push) (*sender, error) {
	if len(sv.senders) >= maxSenders && !sv.removeOneGone() {
		return nil, errSenders
	}
	if !sv.room.take(p.resource.weight()) {
		return nil, errFull
	}
	s := &sender{resource: p.resource, clock: sv.store.clock, room: &sv.room, byID: map[streamID]*stream{}}
	s.timer = time.AfterFunc(s.clock.expire, func() { sv.age(s) })
	sv.senders = append(sv.senders, s)
	return s, nil
}

// serve gives s a place in the table, unless it has one that is still good.
func (sv *service) serve(s *sender, p *push, isNew bool) error {
	if s.process != nil && !s.source.spent() {
		return nil
	}
	old := s
	if i := slices.IndexFunc(sv.senders, func(o *sender) bool { return isNew && o.process != nil && o.replacedBy(p) }); i >= 0 {
		old = sv.senders[i]
	}
	replica, source := cmp.Or(old.replica, sv.freeReplica()), newSource(s)
	process, err := sv.store.table.Join(services.Publisher{
		Name: p.resource.service, Replica: replica, Started: p.arrived, User: p.conn.account(),
	}, source)
	if err != nil {
		return err
	}
	// The old process serves until the new one is described, so that no fetch falls between them.
	source.replaces, old.process, old.replica = old.process, nil, ""
	s.replica, s.process, s.source = replica, process, source
	return nil
}

// freeReplica returns the lowest number that no sender has for its name.
func (sv *service) freeReplica() string {
	for n := 0; ; n++ {
		if name := strconv.Itoa(n); !slices.ContainsFunc(sv.senders, func(s *sender) bool { return s.replica == name }) {
			return name
		}
	}
}

// announce tells the table of new metrics, and the sender of what the table has to say.
func (sv *service) announce(s *sender, result *outcome) {
	if s.source.outdated() {
		// If this fails, the next fetch has the table ask again.
		if err := s.process.Refresh(time.Now().Add(turnTimeout)); err != nil {
			s.process.Fault(err)
		}
	}
	if old := s.source.replaces; old != nil {
		old.Leave()
		s.source.replaces = nil
	}
	result.warnings = append(result.warnings, s.source.takeNotices()...)
}

// age takes a silent sender out of the table. It keeps the totals of its deltas
// for longer, since an SDK that has nothing to add may send nothing.
func (sv *service) age(s *sender) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	silence := s.clock.now() - s.heard
	if silence < s.clock.expire || !slices.Contains(sv.senders, s) {
		return // A push came first.
	}
	wasServed := s.process != nil // Otherwise another has replaced it, or this is the second time.
	if s.leave(); wasServed && s.dropAged() && silence < keepTotals {
		s.timer.Reset(keepTotals - silence)
		return
	}
	sv.removeSender(s)
	sv.removeIfEmpty()
}

func (s *sender) leave() {
	if s.process != nil {
		s.process.Leave()
	}
	s.process, s.source, s.replica = nil, nil, ""
}

func (sv *service) removeSender(s *sender) {
	s.timer.Stop()
	s.leave()
	s.dropAll()
	sv.senders = slices.DeleteFunc(sv.senders, func(o *sender) bool { return o == s })
}

// removeOneGone removes the oldest sender that is not served, and reports whether there was one.
func (sv *service) removeOneGone() bool {
	i := slices.IndexFunc(sv.senders, func(s *sender) bool { return s.process == nil })
	if i >= 0 {
		sv.removeSender(sv.senders[i])
	}
	return i >= 0
}

func (sv *service) removeSenders(doomed func(*service, *sender) bool) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	for _, s := range slices.Clone(sv.senders) {
		if doomed(sv, s) {
			sv.removeSender(s)
		}
	}
	sv.removeIfEmpty()
}

func (sv *service) removeIfEmpty() {
	if len(sv.senders) == 0 && !sv.removed {
		sv.removed = true
		sv.store.remove(sv.key)
	}
}
