package store

import (
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// A metric is one of those that a family is served as.
type metric struct {
	engine.Desc
	family *family
	part   *histogram.Part // nil unless it is derived
	id     pcp.PMID        // the service's own
	name   string          // "" if it gives way to another
	vector pdu.Vector      // of the last fetch
}

// describe brings the metrics of f up to date. Each keeps its id.
func (sv *service) describe(f *family) {
	var labels pcp.Labels
	for _, l := range [][2]string{{"otel_scope_name", f.stream.Scope.Name}, {"otel_scope_version", f.stream.Scope.Version}} {
		if l[1] != "" {
			labels = append(labels, pcp.NewLabel(l[0], l[1]).Optional())
		}
	}
	old := f.metrics
	f.metrics = nil
	for _, d := range f.stream.Describe(labels) {
		var m *metric
		if i := slices.IndexFunc(old, func(m *metric) bool { return m.Suffix == d.Suffix }); i >= 0 {
			m = old[i]
		} else {
			sv.lastID++
			m = &metric{family: f, id: sv.lastID}
		}
		if m.Desc, f.metrics = d, append(f.metrics, m); d.Derived {
			m.part = &histogram.Parts[slices.IndexFunc(histogram.Parts, func(p histogram.Part) bool { return p.Suffix == d.Suffix })]
		}
	}
}

// Describe implements [services.Source].
func (sv *service) Describe(services.Call) (*pdu.Description, error) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	if !sv.changed.Swap(false) {
		return nil, nil //nolint:nilnil // The interface gives nil for "unchanged".
	}
	var all []*metric
	for _, f := range sv.inOrder() {
		if !f.refused {
			sv.describe(f)
			all = append(all, f.metrics...)
		}
	}
	sv.nameAll(all)
	sv.metrics, sv.inDoms = make(map[pcp.PMID]*metric, len(all)), map[pcp.InDomID]*metric{}
	d := &pdu.Description{Labels: sv.labels}
	for _, m := range all {
		if m.name == "" {
			continue
		}
		declared, err := m.Declaration(m.name)
		if err != nil {
			sv.Tell("the labels of " + m.name + " are left out: " + err.Error())
		}
		shape := m.Shape()
		desc := pcp.Desc{PMID: m.id, Type: shape.Type, Sem: shape.Sem, Units: shape.Units, InDom: pcp.NullInDom}
		if sv.metrics[m.id] = m; shape.Instances {
			desc.InDom = sv.inDomOf(m, d)
		}
		d.Metrics = append(d.Metrics, pdu.MetricDescription{Name: m.name, Desc: desc, Help: declared.Help, Labels: declared.Labels})
	}
	return d, nil
}

// inDomOf returns the id that a bridge would give the metric's domain, unless another family has that.
func (sv *service) inDomOf(m *metric, d *pdu.Description) pcp.InDomID {
	for text := sv.component + "/" + m.InDom(); ; text += "+" {
		id := pcp.NewInDomID(0, catalog.HashedSerial(text))
		if sv.inDoms[id] == nil {
			sv.inDoms[id], d.InDoms = m, append(d.InDoms, pdu.InDomDescription{ID: id, Help: m.InDomHelp()})
		}
		if first := sv.inDoms[id]; first.family == m.family && first.Step == m.Step {
			return id
		}
	}
}

func (sv *service) newOutput(call services.Call) *output {
	return &output{horizon: sv.horizon(), client: (*client.Client)(call.Client), cursor: call.Cursor, views: map[*distributions]view{}}
}

// Fetch implements [services.Source].
func (sv *service) Fetch(call services.Call, request services.Request) (services.Reply, error) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	reply, out := services.Reply{Vectors: make([]*pdu.Vector, len(request.PMIDs)), Changed: sv.changed.Load()}, sv.newOutput(call)
	for i, id := range request.PMIDs {
		m := sv.metrics[id]
		if out.cursor = request.Cursors[i]; m == nil || out.cursor == nil {
			out.vector = &pdu.Vector{PMID: id} // The metric may be asked for again, with instances.
		} else {
			out.vector = &m.vector
		}
		if reply.Vectors[i] = out.vector; m != nil {
			instances := out.vector.Instances
			out.vector.Reset(id, m.Type)
			out.vector.Instances = instances[:0]
			out.serve(m)
		}
	}
	return reply, nil
}

// Instances implements [services.Pushed].
func (sv *service) Instances(call services.Call, inDom pcp.InDomID) ([]pdu.Row, error) {
	sv.list(call, inDom, false)
	return nil, nil
}

// Labels implements [services.Pushed].
func (sv *service) Labels(call services.Call, inDom pcp.InDomID) ([]pcp.LabelSet, error) {
	return sv.list(call, inDom, true), nil
}

func (sv *service) list(call services.Call, inDom pcp.InDomID, withLabels bool) []pcp.LabelSet {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	out := sv.newOutput(call)
	if out.withLabels = withLabels; sv.inDoms[inDom] != nil {
		out.serve(sv.inDoms[inDom])
	}
	return out.labels
}

// Report implements [services.Pushed].
func (sv *service) Report(status *services.Status) {
	sv.mu.Lock()
	defer sv.mu.Unlock()
	status.LastPush, status.RejectedPoints = time.Unix(0, int64(sv.lastPush)), sv.rejected
	status.Connections--
	if status.Replicas > 0 && !sv.process.IsShadowed() {
		status.Replicas, status.Instances = sv.senders.Living(sv.store.now()), sv.quota.Held()[quota.Series]
		if status.Connections += status.Replicas; status.Replicas == 0 {
			status.Labels = nil
		}
	}
}

// Store implements [services.Source].
func (*service) Store(services.Call, []pcp.Sample) error { return pcp.ErrPermission }

// Tell implements [services.Source]. The reply to the next push passes the text on.
func (sv *service) Tell(text string) {
	select {
	case sv.notices <- text:
	default:
	}
}

// Close implements [services.Source]. The next push joins the table again.
func (sv *service) Close(error) { sv.store.remove(sv) }
