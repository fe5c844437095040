package pmda

import (
	"context"
	"reflect"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/registry"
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

	// PerProcess says that a counter starts again with each process, so that the hub
	// always adds it up. Otherwise the hub goes by whether its value fell. The counters of a
	// [KeyedMap] or a [Histogram] need not say so.
	PerProcess bool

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
	// get [pcp.ErrPermission]. It counts as a callback of the metric's source. A fetch
	// of such a metric never gets values that a slow source read for another client.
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

	// Verbatim shows names that share a first word as they are, where the later one
	// would otherwise get underscores for its spaces. It is for names that another
	// agent has served. Clients must then ask for such an instance by its whole name.
	// It has no effect with Numbered, or through a hub.
	Verbatim bool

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

// declare returns the registry's form of m, with values of the given type.
func (m Metric) declare(t pcp.Type) registry.Metric {
	declared := registry.Metric{
		Metric: collect.Metric{Name: m.Name, Type: t},
		Help:   m.Help, Sem: m.Sem, Units: m.Units, Labels: m.Labels, Aliases: m.Aliases, PerProcess: m.PerProcess,
		Pinned: m.ID.fixed, Cluster: m.ID.cluster, Item: m.ID.item,
	}
	if allow := m.Allow; allow != nil {
		declared.Allow = func(c *client.Client) bool { return allow((*Client)(c)) }
	}
	return declared
}

func declareMetric[T pcp.Native](m Metric) registry.Metric {
	if m.Units == 0 && reflect.TypeFor[T]() == reflect.TypeFor[time.Duration]() {
		m.Units = pcp.Nanoseconds
	}
	declared := m.declare(pcp.TypeOf[T]())
	declared.Store.Check = typedStore[T](nil)
	return declared
}

// typedStore returns a function that refuses a value of another type than T, and
// passes the rest to f, if that is not nil.
func typedStore[T pcp.Native](f func(context.Context, pcp.Instance, T) error) registry.StoreFunc {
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

func (d *InDom) declare() *registry.InDom {
	return &registry.InDom{
		Origin: &d.Name, Name: d.Name, Help: d.Help, Labels: d.Labels, Pinned: d.Serial.fixed, Serial: d.Serial.number,
		Expire: d.Expire, Numbered: d.Numbered, Verbatim: d.Verbatim, Seed: d.Seed,
	}
}
