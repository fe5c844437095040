package pmda

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// A Metric declares all about a metric but its type and its values, which come
// from the function that [Func] or [Col] pairs it with. Only Name is required.
type Metric struct {
	// Name is the full name, such as "web.requests.total". Each component is a
	// letter followed by letters, digits and underscores; below a [Tree], it may
	// begin with any of those.
	Name string

	// Help is one line that says what the metric is. Any further lines are its
	// long description.
	Help string

	// Sem defaults to [pcp.Instant].
	Sem pcp.Sem

	// Units default to none, and for a [time.Duration] to nanoseconds.
	Units pcp.Units

	// Labels describe the metric as a whole.
	Labels pcp.Labels

	// ID pins the metric's PMID. By default it is derived from Name, and so is
	// the same on every host and in every release, unless it collides with
	// another's: then it is the next free one, and kept in [Agent.StateDir].
	ID ID

	// Aliases are further full names for the metric.
	Aliases []string

	// Allow, if set, says which clients may fetch and store the metric. Others
	// get [pcp.ErrPermission]. It counts as a callback of the metric's source.
	Allow func(*Client) bool

	_ struct{}
}

// An ID is the part of a PMID that an agent chooses. The zero ID is automatic.
type ID struct {
	cluster, item int
	fixed         bool
}

// FixedID returns the ID with a cluster from 0 to 4095 and an item from 0 to
// 1023. Automatic ids lie in clusters 2048 to 4094.
func FixedID(cluster, item int) ID { return ID{cluster, item, true} }

// An InDom declares an instance domain: the things, such as disks, that a
// [Table] has a row for. Tables that share a *InDom share instance ids.
//
// Authors name the instances. Each name is given an id that it keeps across
// restarts, in the file that the C library's pmdaCache uses. Any string will do
// as a name. PCP tells instances apart by their first word, so one whose first
// word is taken is shown to clients under an altered name.
//
// Leave an InDom alone once it is registered.
type InDom struct {
	// Name identifies the domain within the agent; clients never see it.
	Name string

	// Help and Labels are as for a [Metric].
	Help   string
	Labels pcp.Labels

	// Serial pins the domain's number. By default it is derived from Name.
	Serial Serial

	// Expire is how long an instance that has gone keeps its id. The default is
	// a day, and a negative time means forever.
	Expire time.Duration

	// Numbered puts each instance's id and a space before the name that clients
	// see, which suits names that often share a first word.
	Numbered bool

	// Seed gives ids to names that have none yet, so that they can be carried
	// over from another agent. It does not make the instances exist.
	Seed []pcp.Instance

	_ struct{}
}

// A Serial is the part of an instance domain's id that an agent chooses. The
// zero Serial is automatic.
type Serial struct {
	number int
	fixed  bool
}

// FixedSerial returns the Serial with a number from 0 to [pcp.MaxSerial].
// Automatic ones lie in the upper half of that range.
func FixedSerial(number int) Serial { return Serial{number, true} }

// A metric is a declaration as the registry holds it.
type metric struct {
	Metric
	typ   pcp.Type
	store storer

	source *source
	column int      // its place among the source's metrics
	order  uint64   // of registration, which is how names are listed
	pmid   pcp.PMID // without the domain; set at once if pinned, else when the registry is attached

	catalogued bool
}

// A storer takes the values that clients store in a metric. With no apply, the
// metric is read-only.
type storer struct {
	check, apply storeFunc
	authorChecks bool
}

type storeFunc func(ctx context.Context, instance pcp.Instance, value pcp.Value) error

func typedStore[T pcp.Native](f func(context.Context, pcp.Instance, T) error) storeFunc {
	return func(ctx context.Context, instance pcp.Instance, value pcp.Value) error {
		v, ok := pcp.As[T](value)
		if !ok {
			return pcp.ErrBadStore
		}
		if f == nil {
			return nil
		}
		return f(ctx, instance, v)
	}
}

func newMetric[T pcp.Native](m Metric) metric {
	if m.Units == 0 && reflect.TypeFor[T]() == reflect.TypeFor[time.Duration]() {
		m.Units = pcp.Nanoseconds
	}
	return metric{Metric: m, typ: pcp.TypeOf[T](), store: storer{check: typedStore[T](nil)}}
}

func (m *metric) names() []string { return append([]string{m.Name}, m.Aliases...) }

// normalize checks what concerns m alone, fills in defaults, and cuts its ties
// to the author's slices.
func (m *metric) normalize() error {
	m.Aliases, m.Labels = slices.Clone(m.Aliases), slices.Clone(m.Labels)
	if m.store.authorChecks && m.store.apply == nil {
		return errors.New("it has CheckStore but no OnStore")
	}
	switch m.Sem {
	case 0:
		m.Sem = pcp.Instant
	case pcp.Counter, pcp.Instant, pcp.Discrete:
	default:
		return fmt.Errorf("unknown %v", m.Sem)
	}
	if m.Sem == pcp.Counter && (m.typ < pcp.TypeInt32 || m.typ > pcp.TypeFloat64) {
		return fmt.Errorf("a counter must be a number, not of type %v", m.typ)
	}
	if id := m.ID; id.cluster < 0 || id.cluster > pcp.MaxCluster || id.item < 0 || id.item > pcp.MaxItem {
		return fmt.Errorf("id %d.%d is out of range: clusters run to %d and items to %d", id.cluster, id.item, pcp.MaxCluster, pcp.MaxItem)
	}
	return m.Labels.Validate()
}

func (d *InDom) validate() error {
	if d.Name == "" {
		return errors.New("its instance domain has no name")
	}
	if n := d.Serial.number; n < 0 || n > pcp.MaxSerial {
		return fmt.Errorf("instance domain %q: serial %d is outside 0 to %d", d.Name, n, pcp.MaxSerial)
	}
	if err := d.Labels.Validate(); err != nil {
		return fmt.Errorf("instance domain %q: %w", d.Name, err)
	}
	return nil
}
