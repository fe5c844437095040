package answer

import (
	"context"
	"log/slog"
	"slices"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// AgentLabel is the name of the label that says which agent serves a metric.
const AgentLabel = "agent"

// HasAgentLabel reports whether one of labels is called [AgentLabel].
func HasAgentLabel(labels pcp.Labels) bool {
	return slices.ContainsFunc(labels, func(l pcp.Label) bool { return l.Name() == AgentLabel })
}

func (a *Agent) labels(ctx context.Context, m *pdu.LabelRequest) (pdu.Message, error) {
	subject, ok := m.Subject()
	if !ok {
		return nil, pcp.ErrType
	}
	newReply := func() *pdu.LabelBuilder {
		return pdu.NewLabelBuilder(m, func(instance int32, err error) pcp.Error {
			a.Policy.Log.Print(slog.LevelWarn, "label set failed", slog.String("of", subject.String()),
				slog.Int("instance", int(instance)), slog.String("error", err.Error()))
			return Code(err)
		})
	}
	if m.Level == pcp.LevelInstances && a.Lists != nil {
		return a.Lists.EncodedLabels(ctx, subject.InDom, newReply)
	}
	sets, err := ask(ctx, a, guard.Labels, a.Handler.Labels, subject)
	if err != nil {
		return nil, err
	}
	if m.Level != pcp.LevelInstances {
		sets = a.singleLabelSet(m.Level, sets)
	}
	reply := newReply()
	for _, set := range sets {
		reply.Add(set.Instance, set.Labels)
	}
	return reply.Finish(), nil
}

// singleLabelSet returns the one set, or none, of a level above instances.
func (a *Agent) singleLabelSet(level pcp.Level, sets []pcp.LabelSet) []pcp.LabelSet {
	var labels pcp.Labels
	if len(sets) > 0 {
		labels = sets[0].Labels
	}
	if level == pcp.LevelDomain && !HasAgentLabel(labels) {
		labels = append(slices.Clip(labels), pcp.NewLabel(AgentLabel, a.Name))
	}
	if len(labels) == 0 {
		return nil
	}
	return []pcp.LabelSet{{Instance: pcp.NoInstance, Labels: labels}}
}
