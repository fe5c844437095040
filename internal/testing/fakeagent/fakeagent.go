// Package fakeagent is a small agent for tests, written straight on the codec.
// It is correct until a test tampers with its answers.
package fakeagent

import (
	"io"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Domain is the agent's domain.
const Domain = 400

// The ids of fake.count, fake.disk.size and fake.disk.model, and of the disks.
var (
	Count = pcp.NewPMID(Domain, 0, 0)
	Size  = pcp.NewPMID(Domain, 1, 0)
	Model = pcp.NewPMID(Domain, 1, 1)
	Disks = pcp.NewInDomID(Domain, 7)
)

// An Agent may be changed in any way before it is served.
type Agent struct {
	Flags     uint16 // of its CREDS
	Metrics   map[string]pcp.Desc
	Instances []pcp.Instance

	// Tamper, if set, gets each request with its answer, which is nil if none
	// is due. It returns the answer to send, or nil; it may also write to w.
	Tamper func(w io.WriteCloser, from int32, request, answer pdu.Message) pdu.Message

	profile pdu.Profile
	fetches uint64
}

// New returns a faultless agent.
func New() *Agent {
	return &Agent{
		Metrics: map[string]pcp.Desc{
			"fake.count":      {PMID: Count, Type: pcp.TypeUint64, InDom: pcp.NullInDom, Sem: pcp.Counter, Units: pcp.Count},
			"fake.disk.size":  {PMID: Size, Type: pcp.TypeInt32, InDom: Disks, Sem: pcp.Instant, Units: pcp.GiB},
			"fake.disk.model": {PMID: Model, Type: pcp.TypeString, InDom: Disks, Sem: pcp.Discrete},
		},
		Instances: []pcp.Instance{{ID: 1, Name: "sda"}, {ID: 2, Name: "sdb spare"}},
	}
}

// Pipe serves a in the background, and returns pmcd's end of the connection.
func (a *Agent) Pipe() net.Conn {
	ours, theirs := net.Pipe()
	go a.Serve(theirs)
	return ours
}

// Serve answers on conn until it ends, and closes it.
func (a *Agent) Serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	Send(conn, &pdu.Creds{Version: pdu.Version, Flags: a.Flags})
	for reader := pdu.NewReader(conn, pdu.MaxResult); ; {
		p, err := reader.Next()
		if err != nil {
			return
		}
		request, _ := pdu.Decode(p)
		answer := a.answer(request)
		if a.Tamper != nil {
			answer = a.Tamper(conn, p.From(), request, answer)
		}
		if answer != nil {
			Send(conn, answer)
		}
	}
}

// Send writes one PDU. If the peer has gone, the next read will tell.
func Send(w io.Writer, m pdu.Message) { _, _ = w.Write(pdu.Append(nil, 0, m)) }

func (a *Agent) answer(request pdu.Message) pdu.Message {
	switch r := request.(type) {
	case *pdu.Profile:
		a.profile = *r
	case *pdu.Fetch:
		return a.fetch(r.PMIDs)
	case *pdu.Result:
		return &pdu.Error{Code: pcp.ErrPermission}
	case *pdu.DescRequest:
		if names := a.names(r.PMID); len(names) > 0 {
			return &pdu.Desc{Desc: a.Metrics[names[0]]}
		}
		return &pdu.Error{Code: pcp.ErrPMID}
	case *pdu.InstanceRequest:
		found := slices.DeleteFunc(slices.Clone(a.Instances), func(inst pcp.Instance) bool { return !r.Query.Matches(inst) })
		if len(found) == 0 {
			return &pdu.Error{Code: pcp.ErrInstance}
		}
		return &pdu.Instances{InDom: r.Query.InDom, Instances: found}
	case *pdu.TextRequest:
		return &pdu.Text{Text: "about " + strings.Join(a.names(pcp.PMID(r.Ident)), " and ")}
	case *pdu.LabelRequest:
		return a.labels(r)
	case *pdu.Names:
		if desc, known := a.Metrics[r.Names[0]]; known {
			return &pdu.IDs{PMIDs: []pcp.PMID{desc.PMID}}
		}
		return &pdu.Error{Code: pcp.ErrName}
	case *pdu.IDs:
		return &pdu.Names{Names: a.names(r.PMIDs[0])}
	case *pdu.Traverse:
		return &pdu.Names{Names: a.below(r.Name)}
	case *pdu.Children:
		return a.children(r.Name)
	}
	return nil
}

func (a *Agent) below(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Metrics)), func(name string) bool { return !ident.Within(name, prefix) })
}

func (a *Agent) names(id pcp.PMID) []string {
	return slices.DeleteFunc(a.below(""), func(name string) bool { return a.Metrics[name].PMID != id })
}

func (a *Agent) children(parent string) *pdu.Names {
	answer := new(pdu.Names)
	for _, name := range a.below(parent) {
		child, _, isSubtree := strings.Cut(strings.TrimPrefix(name, parent+"."), ".")
		if name != parent && !slices.Contains(answer.Names, child) {
			answer.Names, answer.Subtree = append(answer.Names, child), append(answer.Subtree, isSubtree)
		}
	}
	return answer
}

// fetch gives a uint64 the number of fetches, and other types their instance.
func (a *Agent) fetch(ids []pcp.PMID) *pdu.Result {
	a.fetches++
	result := new(pdu.Result)
	for _, id := range ids {
		v := &pdu.Vector{PMID: id, Code: pcp.ErrPMID}
		result.Vectors = append(result.Vectors, v)
		names := a.names(id)
		if len(names) == 0 {
			continue
		}
		desc, instances := a.Metrics[names[0]], a.Instances
		if desc.InDom == pcp.NullInDom {
			instances = []pcp.Instance{{ID: pcp.NoInstance}}
		}
		v.Reset(id, desc.Type)
		values := map[pcp.Type]pcp.Value{pcp.TypeUint64: pcp.ValueOf(a.fetches)}
		for _, inst := range instances {
			values[pcp.TypeInt32], values[pcp.TypeString] = pcp.ValueOf(100*inst.ID), pcp.ValueOf("model of "+inst.Name)
			if a.selected(desc.InDom, inst.ID) && v.AddValue(values[desc.Type]) == nil {
				v.Instances = append(v.Instances, inst.ID)
			}
		}
	}
	return result
}

func (a *Agent) selected(indom pcp.InDomID, id int32) bool {
	for _, entry := range a.profile.InDoms {
		if entry.InDom == indom {
			return entry.Exclude == slices.Contains(entry.Except, id)
		}
	}
	return true
}

func (a *Agent) labels(r *pdu.LabelRequest) *pdu.Labels {
	answer := &pdu.Labels{Ident: r.Ident, Level: r.Level}
	add := func(instance int32, labels ...pcp.Label) {
		set, _ := pdu.NewLabelSet(r.Level, pcp.LabelSet{Instance: instance, Labels: labels})
		answer.Sets = append(answer.Sets, set)
	}
	switch r.Level {
	case pcp.LevelDomain:
		add(pcp.NoInstance, pcp.NewLabel("agent", "fake"), pcp.NewLabel("slot", 0))
	case pcp.LevelInstances:
		for _, inst := range a.Instances {
			add(inst.ID, pcp.NewLabel("slot", inst.ID))
		}
	default:
	}
	return answer
}

// Replace returns a Tamper that passes each answer of type M through change.
func Replace[M pdu.Message](change func(M) pdu.Message) func(io.WriteCloser, int32, pdu.Message, pdu.Message) pdu.Message {
	return func(_ io.WriteCloser, _ int32, _, answer pdu.Message) pdu.Message {
		if m, ok := answer.(M); ok {
			return change(m)
		}
		return answer
	}
}
