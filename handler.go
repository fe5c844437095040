package pmda

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/session"
	"github.com/pmdago/pmda/pcp"
)

// A Handler answers pmcd's requests. [Registry] is the one that most agents
// need. To write another, embed [BaseHandler] and override what the agent
// serves; to adjust a Registry, embed a *Registry instead. Either way the
// interface can gain methods without breaking it.
//
// The methods of such a Handler are called one at a time, with a context that
// carries the [Client]. A panic fails only that request. When a call overruns
// [Agent.Timeout] by an eighth, its context is cancelled and requests get
// [pcp.ErrAgain] until it returns. An error reaches the client as the
// [pcp.Error] that it wraps, unless that would make pmcd drop the agent.
//
// Ids include the agent's domain, as [Agent.Domain] holds it after flags.
type Handler interface {
	// Desc describes a metric, or returns [pcp.ErrPMID]. The PMID is filled in
	// for it; a zero InDom means [pcp.NullInDom], and a zero Sem [pcp.Instant].
	Desc(context.Context, pcp.PMID) (pcp.Desc, error)

	// Fetch fills in the values of the metrics asked for. An error fails them all.
	Fetch(context.Context, *Fetch) error

	// Store sets values, each of which has the type that Desc gives for its
	// metric, or is a string if the metric holds events.
	Store(context.Context, []pcp.Sample) error

	// Instances returns the instances of a domain, or [pcp.ErrInDom]. It may
	// return more than the query asks for; the rest are left out of the answer.
	// pmlogger exits on an error for a domain whose values it has fetched.
	Instances(context.Context, pcp.InstanceQuery) ([]pcp.Instance, error)

	// Help returns the text for a metric or an instance domain, laid out as
	// [Metric.Help] is, or "" if there is none.
	Help(context.Context, pcp.Subject) (string, error)

	// Labels returns a set for each instance at [pcp.LevelInstances], and at
	// most one set at other levels. The "agent" label is added for it.
	Labels(context.Context, pcp.Subject) ([]pcp.LabelSet, error)

	// Leaves returns the metric called name, or else all those below it, in the
	// order that clients should list them. Everything is below "".
	Leaves(ctx context.Context, name string) ([]pcp.Leaf, error)

	// Names returns every name of a metric, or [pcp.ErrPMID].
	Names(context.Context, pcp.PMID) ([]string, error)

	base() *BaseHandler
	attach(*settings, *guard.Policy) error // before the first request
	flush()                                // after each connection
	detach()                               // after the last request
}

// BaseHandler is the [Handler] of an agent with no metrics, for embedding. The
// zero value is ready to use and must not be copied afterwards. Its methods may
// be called from any goroutine.
type BaseHandler struct {
	status session.Status
	lock   guard.Lock // keeps the calls of the methods from overlapping
	totals guard.Totals
}

// Desc returns [pcp.ErrPMID].
func (*BaseHandler) Desc(context.Context, pcp.PMID) (pcp.Desc, error) {
	return pcp.Desc{}, pcp.ErrPMID
}

// Fetch returns [pcp.ErrPMID].
func (*BaseHandler) Fetch(context.Context, *Fetch) error { return pcp.ErrPMID }

// Store returns [pcp.ErrPermission].
func (*BaseHandler) Store(context.Context, []pcp.Sample) error { return pcp.ErrPermission }

// Instances returns [pcp.ErrInDom].
func (*BaseHandler) Instances(context.Context, pcp.InstanceQuery) ([]pcp.Instance, error) {
	return nil, pcp.ErrInDom
}

// Help returns no text.
func (*BaseHandler) Help(context.Context, pcp.Subject) (string, error) { return "", nil }

// Labels returns no labels.
func (*BaseHandler) Labels(context.Context, pcp.Subject) ([]pcp.LabelSet, error) { return nil, nil }

// Leaves returns no names.
func (*BaseHandler) Leaves(context.Context, string) ([]pcp.Leaf, error) { return nil, nil }

// Names returns [pcp.ErrPMID].
func (*BaseHandler) Names(context.Context, pcp.PMID) ([]string, error) { return nil, pcp.ErrPMID }

// NamesChanged tells clients, with their next fetch, that metrics were added or
// removed. A [Registry] calls it by itself.
func (b *BaseHandler) NamesChanged() { b.status.NameChanges.Add(1) }

// LabelsChanged tells clients, with their next fetch, to read labels again.
// Call it when [Table.Labels] starts to describe an existing instance
// differently; a [Registry]'s setters call it by themselves.
func (b *BaseHandler) LabelsChanged() { b.status.LabelChanges.Add(1) }

// NotReady makes pmcd stop asking, and answer [pcp.ErrAgain] on the agent's
// behalf, until ready is called. Calls may overlap, and the agent is ready
// when all have ended.
//
// This is PCP's not-ready protocol, and it has costs that returning ErrAgain
// from a collector does not: a running pmlogger may exit, and since pmcd stops
// saying when clients leave, every [Client] ends and returns anonymous, having
// lost its place in any [Queue].
//
// With [Agent.Credentials] or [Agent.Containers], pmcd would also refuse new
// clients of every other agent. Such an agent gives ErrAgain by itself instead.
func (b *BaseHandler) NotReady() (ready func()) { return b.status.NotReady.Enter() }

func (b *BaseHandler) base() *BaseHandler { return b }

func (*BaseHandler) attach(*settings, *guard.Policy) error { return nil }
func (*BaseHandler) flush()                                {}
func (*BaseHandler) detach()                               {}

// checkHandler catches the nil values that would panic at the first request.
func checkHandler(h Handler) (err error) {
	if h == nil {
		return errors.New("pmda: the Handler is nil")
	}
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("pmda: the Handler of type %v is nil or embeds nil", reflect.TypeOf(h))
		}
	}()
	h.base().status.Requests.Load()
	return nil
}
