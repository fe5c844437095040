package pmda

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// answer returns the reply to any request but a fetch.
func (s *session) answer(ctx context.Context, request pdu.Message) (pdu.Message, error) {
	switch m := request.(type) {
	case *pdu.DescRequest:
		desc, err := ask(ctx, s, guard.Metadata, s.handler.Desc, m.PMID)
		desc.PMID, desc.InDom, desc.Sem = m.PMID, cmp.Or(desc.InDom, pcp.NullInDom), cmp.Or(desc.Sem, pcp.Instant)
		return &pdu.Desc{Desc: desc}, err
	case *pdu.InstanceRequest:
		return s.instances(ctx, m.Query)
	case *pdu.TextRequest:
		return s.text(ctx, m)
	case *pdu.LabelRequest:
		return s.labels(ctx, m)
	case *pdu.Names:
		return s.lookUp(ctx, m.Names)
	case *pdu.IDs:
		return s.names(ctx, m.PMIDs)
	case *pdu.Children:
		return s.children(ctx, m)
	case *pdu.Traverse:
		return s.traverse(ctx, m.Name), nil
	case *pdu.Result:
		if !m.HighRes {
			return &pdu.Error{}, s.store(ctx, m.Vectors)
		}
	}
	return nil, pcp.ErrNotImplemented
}

// call runs f, which uses the handler, under the handler's guard.
func call[Out any](ctx context.Context, s *session, purpose guard.Purpose, f func(context.Context) (Out, error)) (Out, error) {
	if s.registry != nil {
		return f(ctx) // it guards each source by itself
	}
	// The extra time lets a wrapped Registry, whose own time is up, still answer.
	policy := s.base.policy.Load()
	deadline := time.Now().Add(policy.Timeout + policy.Patience())
	var out Out
	err := policy.Do(ctx, &s.base.guard, purpose, deadline, func(ctx context.Context) (err error) {
		out, err = f(ctx)
		return err
	})
	if err != nil {
		var zero Out
		return zero, err
	}
	return out, nil
}

// ask is call for one method of the handler.
func ask[In, Out any](ctx context.Context, s *session, purpose guard.Purpose, method func(context.Context, In) (Out, error), in In) (Out, error) {
	return call(ctx, s, purpose, func(ctx context.Context) (Out, error) { return method(ctx, in) })
}

func (s *session) instances(ctx context.Context, q pcp.InstanceQuery) (pdu.Message, error) {
	instances, err := ask(ctx, s, guard.Instances, s.handler.Instances, q)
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

func (s *session) text(ctx context.Context, m *pdu.TextRequest) (pdu.Message, error) {
	subject := m.Subject()
	help, err := ask(ctx, s, guard.Metadata, s.handler.Help, subject)
	if err != nil && !errors.Is(err, pcp.ErrText) {
		return nil, err
	}
	oneLine, long, _ := strings.Cut(strings.TrimSpace(help), "\n")
	oneLine, long = strings.TrimSpace(oneLine), strings.TrimLeft(long, "\r\n")
	found := oneLine != ""
	switch {
	case found || s.help == nil:
	case subject.Level == pcp.LevelInDom:
		oneLine, long, found = s.help.InDom(subject.InDom)
	default:
		oneLine, long, found = s.help.Metric(subject.PMID)
	}
	if !found {
		return nil, pcp.ErrText
	}
	if m.Kind&pdu.TextOneLine != 0 {
		return &pdu.Text{Ident: m.Ident, Text: oneLine}, nil
	}
	return &pdu.Text{Ident: m.Ident, Text: long}, nil
}

func (s *session) labels(ctx context.Context, m *pdu.LabelRequest) (pdu.Message, error) {
	subject, ok := m.Subject()
	if !ok {
		return nil, pcp.ErrType
	}
	sets, err := ask(ctx, s, guard.Labels, s.handler.Labels, subject)
	if err != nil {
		return nil, err
	}
	if m.Level != pcp.LevelInstances {
		sets = s.singleLabelSet(m.Level, sets)
	}
	reply := &pdu.Labels{Ident: m.Ident, Level: m.Level, Sets: make([]pdu.LabelSet, len(sets))}
	for i, set := range sets {
		if reply.Sets[i], err = pdu.NewLabelSet(m.Level, set); err != nil {
			reply.Sets[i].Code = codeFor(err)
			s.faults.Print(slog.LevelWarn, "label set failed", slog.String("of", subject.String()),
				slog.Int("instance", int(set.Instance)), slog.String("error", err.Error()))
		}
	}
	return reply, nil
}

const agentLabel = "agent"

func isAgentLabel(l pcp.Label) bool { return l.Name() == agentLabel }

// singleLabelSet returns the one set, or none, of a level above instances.
func (s *session) singleLabelSet(level pcp.Level, sets []pcp.LabelSet) []pcp.LabelSet {
	var labels pcp.Labels
	if len(sets) > 0 {
		labels = sets[0].Labels
	}
	if level == pcp.LevelDomain && !slices.ContainsFunc(labels, isAgentLabel) {
		labels = append(slices.Clip(labels), pcp.NewLabel(agentLabel, s.Name))
	}
	if len(labels) == 0 {
		return nil
	}
	return []pcp.LabelSet{{Instance: pcp.NoInstance, Labels: labels}}
}

func (s *session) store(ctx context.Context, vectors []*pdu.Vector) error {
	_, err := call(ctx, s, guard.Store, func(ctx context.Context) (none struct{}, err error) {
		var all []pcp.Sample
		for _, v := range vectors {
			samples, err := s.storedSamples(ctx, v)
			if err != nil {
				return none, err
			}
			all = append(all, samples...)
		}
		return none, s.handler.Store(ctx, all)
	})
	return err
}

// storedSamples decodes values that pmcd has passed on unchecked.
func (s *session) storedSamples(ctx context.Context, v *pdu.Vector) ([]pcp.Sample, error) {
	desc, err := s.handler.Desc(ctx, v.PMID)
	if err != nil {
		return nil, err
	}
	if len(v.Instances) == 0 {
		return nil, pcp.ErrBadStore
	}
	if desc.Type == pcp.TypeEvent || desc.Type == pcp.TypeHighResEvent {
		return v.Samples(pcp.TypeString) // a filter, from pmevent -x
	}
	return v.Samples(desc.Type)
}
