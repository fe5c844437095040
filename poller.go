package pmda

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/pcp"
)

// A Poller is a [Source] that reads targets, such as database servers, side by
// side in the background. It is a table with a row for each target. A fetch does
// not wait for a target, and one that fails, hangs or panics loses only its own
// values, until it answers again.
//
// It polls only while clients are asking. A request that finds it stopped starts
// it, and waits up to a quarter of [Agent.Timeout] for the first readings. Nothing
// is polled once it is unregistered or its agent has stopped serving.
//
// A Poller must not be copied after first use. Its methods may be called from any
// goroutine.
type Poller[R any] struct {
	// Prefix, if set, serves the fields of R as metrics below that name, beside any
	// Columns. The package's section on struct tags has the rules.
	Prefix string

	// InDom has an instance for each target. With a Prefix, the default is called
	// Prefix + ".target", and the last part of the name is a label that says which
	// target a row is from.
	InDom *InDom

	// HealthPrefix is the name, such as "db.poll", below which these metrics say how
	// each target is doing. The default is Prefix + ".poll"; one of the two is required.
	//
	//	up          1 while its values are served, 0 after a failed poll, else no value
	//	duration    how long its last poll took
	//	age         the time since it last answered
	//	failures    a counter of its failed polls
	//	last_error  why the last of those failed
	HealthPrefix string

	// Read reads one target. It is called for several targets at once, but never
	// twice at once for the same one. Fetches use the result while later calls
	// run, so it must not change afterwards. Use [KeepOpen] for a connection.
	//
	// After an error the target is tried again within a quarter of a second. The
	// pause grows to a quarter of the time that it has been failing, up to 30 seconds.
	Read func(context.Context, Target) (R, error)

	// Columns are read from each target's latest reading. There may be none, if
	// other tables use [Poller.Readings].
	Columns []Column[R]

	// Interval is the time between polls of a target, by default a second. Clients
	// take a value to be as new as their fetch, so a rate that they compute over a
	// period may be wrong by Interval/period. Keep it well below their period, or a
	// divisor of it, or set OnDemand.
	Interval time.Duration

	// OnDemand suits targets that answer within milliseconds. Nothing is then
	// polled in the background. Each request starts the polls, and waits as the
	// first one does, except for targets that took longer than that last time.
	// Interval is how long a reading is reused, by default 100 ms.
	OnDemand bool

	// Timeout bounds each call of Read. The default is five seconds.
	Timeout time.Duration

	// MaxAge is how old a reading may be and still be served. The default is
	// Interval plus Timeout, or with OnDemand, Interval plus a request's wait. By
	// default a reading also goes once the next poll has taken far longer than usual.
	MaxAge time.Duration

	// IdleTimeout is how long after the last request polling stops and connections
	// are closed. The default is 90 seconds, or three intervals if that is more.
	// By default, a target that is too slow for a request to wait for is polled on
	// for 25 hours, so that a client with a long period does not miss it.
	IdleTimeout time.Duration

	// Concurrency, if set, is the most polls that run at once. Targets whose last poll
	// failed get at most half of that, and the others queue when so many hang. By
	// default 64 run at once, not counting those that have lasted over 50 ms.
	Concurrency int

	sourceLock
	targets poll.Set[R]
	status  func(context.Context) ([]poll.Status[R], error)
	once    sync.Once // sets status
}

// A Target is one thing that a [Poller] reads.
type Target struct {
	// Name is the target's instance name. The default is the public part of Addr. If
	// there is none, or another target has it, the name is a number such as
	// "target-1", and the log asks for a better one.
	Name string

	// Addr tells Read where the target is. The scheme and host of a URL, a
	// "host:port", an IP address and a path are public. All else is secret, and is
	// masked in Read's errors before those reach a metric or the log.
	Addr string

	// Secret is a password or a token for Read to use, and is masked likewise.
	Secret string

	// Labels are the labels of the target's instance.
	Labels pcp.Labels

	settings poll.Settings
}

// A TargetSetting is something that each [Target] has a value of, for Read to use: a
// list of databases, say, or a whole struct from a configuration file. Declare one
// as a variable, and do not copy it. Its values are not masked in errors.
type TargetSetting[T any] struct {
	// Default is the value for a target that was given none.
	Default T

	_ byte // Each setting needs an address of its own.
}

// With returns a copy of t that has the given value, which must not change afterwards.
func (s *TargetSetting[T]) With(t Target, value T) Target {
	settings := poll.Settings{}
	maps.Copy(settings, t.settings)
	settings[s], t.settings = value, settings
	return t
}

// Get returns the value that t was given, or else the default.
func (s *TargetSetting[T]) Get(t Target) T {
	if value, given := t.settings[s].(T); given {
		return value
	}
	return s.Default
}

// SetTargets replaces the targets, at any time. One whose name, address, secret and
// settings are as before carries on; the others are no longer polled, and their
// connections are closed. After an error, such as a name given twice, nothing has changed.
func (p *Poller[R]) SetTargets(targets ...Target) error {
	converted := make([]poll.Target, len(targets))
	for i, t := range targets {
		converted[i] = poll.Target{Name: t.Name, Addr: t.Addr, Secret: t.Secret, Labels: t.Labels, Settings: t.settings}
	}
	if err := p.targets.SetTargets(converted); err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	return nil
}

// Readings yields the name and the reading of each target whose values are being
// served, in the order of [Poller.SetTargets]. Call it from the Collect function of
// another source, with that function's context, to serve more from each reading.
// All the sources of one fetch get the same readings. The Poller must be
// registered too, or there are none.
func (p *Poller[R]) Readings(ctx context.Context) iter.Seq2[string, R] {
	return func(yield func(string, R) bool) {
		all := p.statuses(ctx)
		for i := range all {
			if s := &all[i]; s.Current && !yield(s.Name, s.Value) {
				return
			}
		}
	}
}

// KeepOpen returns the connection of the target that [Poller.Read] was given ctx
// for, and calls open if it has none of type C. That type must have a method
// Close() error, Close(context.Context) error or Close().
//
// The Poller closes the connection when Read has failed, when the target is removed,
// and when polling stops. If Read is running, its context is cancelled first, and the
// connection is closed when it has returned. Only a [net.Conn] or an [os.File] is
// closed under it, so with any other connection Read must heed ctx.
//
// With any other context, KeepOpen calls open each time, and closes the connection
// when ctx ends.
func KeepOpen[C any](ctx context.Context, open func() (C, error)) (C, error) {
	return poll.KeepOpen(ctx, open)
}

// KeepFor is for a part of a reading that is too costly for every poll, such as the
// sizes of tables. It returns what read last returned for the target that
// [Poller.Read] was given ctx for, and first calls read if that is older than age.
// The name tells the parts of one target apart.
//
// Several readings share the result, so it must not change. It is forgotten when
// the target's connections are closed, as they are after Read has failed.
//
// With any other context, KeepFor calls read each time.
func KeepFor[T any](ctx context.Context, name string, age time.Duration, read func() (T, error)) (T, error) {
	return poll.KeepFor(ctx, name, age, read)
}
