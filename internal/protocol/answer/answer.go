// Package answer builds an agent's reply to every request but a fetch, and
// decides which error code a client gets.
package answer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/helpfile"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Handler is the part of pmda.Handler that these requests need.
type Handler interface {
	Desc(context.Context, pcp.PMID) (pcp.Desc, error)
	Store(context.Context, []pcp.Sample) error
	Instances(context.Context, pcp.InstanceQuery) ([]pcp.Instance, error)
	Help(context.Context, pcp.Subject) (string, error)
	Labels(context.Context, pcp.Subject) ([]pcp.LabelSet, error)
	Leaves(ctx context.Context, name string) ([]pcp.Leaf, error)
	Names(context.Context, pcp.PMID) ([]string, error)
}

// Lists gives what a [Handler] says about all the instances of a domain, at less cost.
type Lists interface {
	EncodedInstances(context.Context, pcp.InDomID) (*pdu.Encoded, error)
	EncodedLabels(ctx context.Context, id pcp.InDomID, newReply func() *pdu.LabelBuilder) (*pdu.Encoded, error)
	// Roots returns the first components of the names, and the subtrees whose names come at run time.
	Roots() (roots, dynamic []string)
}

// An Agent answers requests with a Handler.
type Agent struct {
	Name     string      // for the "agent" label
	Self     about.Agent // what the settings tell of the agent
	Handler  Handler
	HelpFile *helpfile.File // may be nil
	Policy   *guard.Policy

	// Guard makes the calls of the Handler. It is nil for a registry, which guards
	// each of its sources by itself.
	Guard *guard.Guard

	// Lists is nil unless the Handler is a registry.
	Lists Lists

	// OpenDiagnostics returns the address of the agent's diagnostic socket. It is nil behind a hub.
	OpenDiagnostics func() (string, error)
}

// Answer returns the reply to a request, which may be an error PDU.
func (a *Agent) Answer(ctx context.Context, request pdu.Message) pdu.Message {
	reply, err := a.answer(ctx, request)
	if err != nil {
		return &pdu.Error{Code: Code(err)}
	}
	return reply
}

func (a *Agent) answer(ctx context.Context, request pdu.Message) (pdu.Message, error) {
	switch m := request.(type) {
	case *pdu.DescRequest:
		return a.desc(ctx, m.PMID)
	case *pdu.InstanceRequest:
		return a.instances(ctx, m.Query)
	case *pdu.TextRequest:
		if about.IsRequest(m) {
			return a.describeSelf(ctx, m)
		}
		if about.IsSocketRequest(m) && a.OpenDiagnostics != nil {
			address, err := a.OpenDiagnostics()
			return &pdu.Text{Ident: m.Ident, Text: address}, err
		}
		return a.text(ctx, m)
	case *pdu.LabelRequest:
		return a.labels(ctx, m)
	case *pdu.Names:
		return a.lookUp(ctx, m.Names)
	case *pdu.IDs:
		return a.names(ctx, m.PMIDs)
	case *pdu.Children:
		return a.children(ctx, m)
	case *pdu.Traverse:
		return a.traverse(ctx, m.Name)
	case *pdu.Result:
		return &pdu.Error{}, a.store(ctx, m.Vectors)
	}
	return nil, pcp.ErrNotImplemented
}

// ask calls one method of the handler, under the handler's guard.
func ask[In, Out any](ctx context.Context, a *Agent, purpose guard.Purpose, method func(context.Context, In) (Out, error), in In) (Out, error) {
	if a.Guard == nil {
		return method(ctx, in)
	}
	var out Out
	err := a.Policy.Do(ctx, a.Guard, purpose, a.Policy.HandlerDeadline(time.Now()), func(ctx context.Context) (err error) {
		out, err = method(ctx, in)
		return err
	})
	if err != nil {
		var zero Out // A late call may still write to out.
		return zero, err
	}
	return out, nil
}

func (a *Agent) desc(ctx context.Context, id pcp.PMID) (pdu.Message, error) {
	desc, err := ask(ctx, a, guard.Metadata, a.Handler.Desc, id)
	return &pdu.Desc{Desc: withDefaults(desc, id)}, err
}

// withDefaults fills in what a handler may leave out of a descriptor.
func withDefaults(desc pcp.Desc, id pcp.PMID) pcp.Desc {
	desc.PMID, desc.InDom, desc.Sem = id, cmp.Or(desc.InDom, pcp.NullInDom), cmp.Or(desc.Sem, pcp.Instant)
	return desc
}

func (a *Agent) instances(ctx context.Context, q pcp.InstanceQuery) (pdu.Message, error) {
	if q.All() && a.Lists != nil {
		return a.Lists.EncodedInstances(ctx, q.InDom)
	}
	instances, err := ask(ctx, a, guard.Instances, a.Handler.Instances, q)
	if err != nil {
		return nil, err
	}
	if !q.All() {
		i := slices.IndexFunc(instances, q.Matches)
		if i < 0 {
			return nil, pcp.ErrInstance
		}
		instances = instances[i : i+1]
	}
	return &pdu.Instances{InDom: q.InDom, Instances: instances}, nil
}

func (a *Agent) text(ctx context.Context, m *pdu.TextRequest) (pdu.Message, error) {
	subject := m.Subject()
	help, err := ask(ctx, a, guard.Metadata, a.Handler.Help, subject)
	if err != nil && !errors.Is(err, pcp.ErrText) {
		return nil, err
	}
	oneLine, long, _ := strings.Cut(strings.TrimSpace(help), "\n")
	oneLine, long = strings.TrimSpace(oneLine), strings.TrimLeft(long, "\r\n")
	found := help != "" // Blank help is an empty text, which is not the same as none.
	switch {
	case found || a.HelpFile == nil:
	case subject.Level == pcp.LevelInDom:
		oneLine, long, found = a.HelpFile.InDom(subject.InDom)
	default:
		oneLine, long, found = a.HelpFile.Metric(subject.PMID)
	}
	if !found {
		return nil, pcp.ErrText
	}
	if m.Kind&pdu.TextOneLine != 0 {
		return &pdu.Text{Ident: m.Ident, Text: oneLine}, nil
	}
	return &pdu.Text{Ident: m.Ident, Text: long}, nil
}
