package hub

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// A handler gives each request to the registry, which has the hub's own metrics,
// or to the table. The agent calls its methods one at a time.
type handler struct {
	*pmda.Registry
	table   func() *services.Table // it waits until the table is loaded
	root    string
	vectors []*pdu.Vector // of the fetch in hand

	recordable func() []string
}

// AmendAbout spares pmdactl's question a listing of every service.
func (h *handler) AmendAbout(a *about.Agent) {
	a.Roots, a.Dynamic, a.Recordable = []string{h.root}, []string{h.root}, h.recordable()
}

func isControl(id pcp.PMID) bool         { return id.Cluster() == controlCluster }
func isControlInDom(id pcp.InDomID) bool { return id.Serial() <= infoSerial }

func isAboutHub(s pcp.Subject) bool {
	if s.Level == pcp.LevelInDom || s.Level == pcp.LevelInstances {
		return isControlInDom(s.InDom)
	}
	return s.Level != pcp.LevelMetric || isControl(s.PMID)
}

func (h *handler) call(ctx context.Context) services.Call {
	return services.Call{Client: pmda.ClientFrom(ctx), Deadline: h.table().Deadline(), Context: ctx}
}

// Fetch works on the values in wire form, as the table passes them on unread.
func (h *handler) Fetch(ctx context.Context, f *pmda.Fetch) error {
	call, fetch := h.call(ctx), (*collect.Fetch)(f)
	for id := range fetch.All() {
		if isControl(id) {
			if err := h.Registry.Fetch(ctx, f); err != nil {
				return err
			}
			break
		}
	}
	h.vectors = h.vectors[:0]
	for id, values := range fetch.All() {
		if !isControl(id) {
			values.Clear()
			h.vectors = append(h.vectors, values.Vector())
		}
	}
	h.table().Fetch(call, h.vectors, profileOf(fetch.Profile()))
	for _, v := range h.vectors {
		if v.Code < 0 {
			v.Code = answer.Code(v.Code) // Some codes would make a client doubt its own connection.
		}
	}
	return nil
}

func profileOf(profile *collect.Profile) services.Profile {
	if profile == nil {
		return nil
	}
	return func(inDom pcp.InDomID) func(int32) bool {
		selection := profile.Selection(inDom)
		if uniform, selected := selection.Uniform(); uniform && selected {
			return nil
		}
		return selection.Includes
	}
}

func (h *handler) Store(ctx context.Context, samples []pcp.Sample) error {
	var own, others []pcp.Sample
	for _, sample := range samples {
		if isControl(sample.PMID) {
			own = append(own, sample)
		} else {
			others = append(others, sample)
		}
	}
	if err := h.table().Store(h.call(ctx), others); err != nil || len(own) == 0 {
		return err
	}
	return h.Registry.Store(ctx, own)
}

func (h *handler) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	if isControl(id) {
		return h.Registry.Desc(ctx, id)
	}
	return h.table().Desc(id)
}

func (h *handler) Names(ctx context.Context, id pcp.PMID) ([]string, error) {
	if isControl(id) {
		return h.Registry.Names(ctx, id)
	}
	return h.table().Names(id)
}

func (h *handler) Instances(ctx context.Context, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	if isControlInDom(q.InDom) {
		return h.Registry.Instances(ctx, q)
	}
	return h.table().Instances(h.call(ctx), q)
}

func (h *handler) Help(ctx context.Context, s pcp.Subject) (string, error) {
	if isAboutHub(s) {
		return h.Registry.Help(ctx, s)
	}
	return h.table().Help(s), nil
}

func (h *handler) Labels(ctx context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	if isAboutHub(s) {
		return h.Registry.Labels(ctx, s)
	}
	return h.table().Labels(h.call(ctx), s), nil
}

func (h *handler) Leaves(ctx context.Context, name string) (leaves []pcp.Leaf, err error) {
	call := h.call(ctx)
	if ident.Within(name, h.root+"."+publish.Control) || ident.Within(h.root, name) {
		if leaves, err = h.Registry.Leaves(ctx, name); err != nil {
			return nil, err
		}
	}
	return append(leaves, h.table().Leaves(call, name)...), nil
}
