// Package quota counts what an owner holds against its limits, and says what it
// refused. Quotas nest, as a service does in its user and a user in the hub.
package quota

import (
	"fmt"
	"math"
	"sync"

	"github.com/pmdago/pmda/pcp"
)

// A Kind is something that is counted.
type Kind int

// The kinds. An owner counts only those that it has a use for.
const (
	Names    Kind = iota // of metrics, with their aliases
	Text                 // bytes in metrics' names and help
	Series               // or instances
	Bytes                // of memory
	Inactive             // instances that are remembered for the sake of their ids
	Services
	Connections
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"names", "bytes of names and help", "series", "bytes", "inactive instances", "services", "connections"}[k]
}

// An Amount is so much of each kind, such as Amount{Series: 1, Bytes: 200}.
// Among limits, zero means that there is none.
type Amount [kinds]int

// An Error says whose limit was reached. It wraps [pcp.ErrTooBig].
type Error struct {
	Owner string
	Kind  Kind
	Limit int
	Of    string // if Limit is a share, the owner of the whole
}

func (e *Error) Error() string {
	if e.Of != "" {
		return fmt.Sprintf("%s has reached its share of %d %v, which is half of what others leave in %s", e.Owner, e.Limit, e.Kind, e.Of)
	}
	return fmt.Sprintf("%s has reached its limit of %d %v", e.Owner, e.Limit, e.Kind)
}

func (e *Error) Unwrap() error { return pcp.ErrTooBig }

// A Quota is what one owner may hold. It is safe for concurrent use.
type Quota struct {
	owner  string
	halved bool // it may hold only half of what its siblings leave

	mu     *sync.Mutex // of the whole tree; it guards the fields below
	parent *Quota
	limits Amount
	held   Amount // by it and all below it
	closed bool
}

// New returns a quota that lies in no other. The owner is the subject of its
// errors, such as "the hub".
func New(owner string, limits Amount) *Quota {
	return &Quota{owner: owner, limits: limits, mu: new(sync.Mutex)}
}

// Child returns a quota whose holdings count against q as well.
func (q *Quota) Child(owner string, limits Amount) *Quota {
	return &Quota{owner: owner, limits: limits, mu: q.mu, parent: q}
}

// Share is Child for an owner that must leave room for others. Of each of q's
// limits it can take half of what the others have not, so a newcomer finds room
// without anything being taken back.
func (q *Quota) Share(owner string, limits Amount) *Quota {
	child := q.Child(owner, limits)
	child.halved = true
	return child
}

// Take counts all of a, or else none of it and returns an [*Error]. A negative
// number gives back, and is never refused.
func (q *Quota) Take(a Amount) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for kind, n := range a {
		if n <= 0 {
			continue
		}
		if room, reason := q.room(Kind(kind)); n > room {
			return new(reason)
		}
	}
	q.add(a, 1)
	return nil
}

// Force counts a whatever the limits, as saved state must open whole.
func (q *Quota) Force(a Amount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(a, 1)
}

// Release gives back what was taken.
func (q *Quota) Release(a Amount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(a, -1)
}

// Close gives back all that q and the quotas below it hold. From then on they
// refuse everything, and a late Release does no harm.
func (q *Quota) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(q.held, -1)
	q.closed = true
}

// MoveTo puts q, with all that it holds, below another quota of the same tree.
func (q *Quota) MoveTo(parent *Quota) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.parent.add(q.held, -1)
	q.parent = parent
	q.parent.add(q.held, 1)
}

// SetLimits changes the limits. What is held beyond them stays.
func (q *Quota) SetLimits(limits Amount) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limits = limits
}

// Held returns what q and the quotas below it hold.
func (q *Quota) Held() Amount {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held
}

// Room returns how much more of a kind can be taken. It is negative if too much is held.
func (q *Quota) Room(kind Kind) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	room, _ := q.room(kind)
	return room
}

// room also returns the limit that leaves the least.
func (q *Quota) room(kind Kind) (room int, reason Error) {
	room = math.MaxInt
	for ; q != nil; q = q.parent {
		if q.closed {
			return 0, Error{Owner: q.owner, Kind: kind}
		}
		held := q.held[kind]
		if limit := q.limits[kind]; limit > 0 && limit-held < room {
			room, reason = limit-held, Error{Owner: q.owner, Kind: kind, Limit: limit}
		}
		if whole := q.parent; q.halved && whole.limits[kind] > 0 {
			others := whole.held[kind] - held
			if share := max(whole.limits[kind]-others, 0) / 2; share-held < room {
				room, reason = share-held, Error{Owner: q.owner, Kind: kind, Limit: share, Of: whole.owner}
			}
		}
	}
	return room, reason
}

func (q *Quota) add(a Amount, sign int) {
	for ; q != nil && !q.closed; q = q.parent {
		for kind, n := range a {
			q.held[kind] += sign * n
		}
	}
}
