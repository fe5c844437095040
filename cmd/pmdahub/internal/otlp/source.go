package otlp

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// maxID is the number of ids after which a source is replaced, so that none is ever reused.
const maxID = 1 << 30

// A source is a sender as the table of services sees it, from one Join until it leaves.
type source struct {
	sender   *sender
	replaces *services.Process // until this one is described; the service's lock guards it

	// The sender's lock guards these.
	described int // the sender's count of changes at that time, or -1
	namer     bridge.Namer
	ids       map[string]pcp.PMID // by name
	metrics   map[pcp.PMID]*servedMetric
	inDoms    map[pcp.InDomID]*inDom
	lastID    int32 // of metrics and instances alike

	mu      sync.Mutex // guards the fields below
	notices []string
	closed  bool
}

type servedMetric struct {
	bridge.Metric
	inDom *inDom
}

// An inDom numbers the instances of the metrics that share it.
type inDom struct {
	metrics []*servedMetric
	ids     map[uint64]int32 // by a hash of the name, which takes far less memory than the name
}

var nameSeed = maphash.MakeSeed()

func newSource(s *sender) *source { return &source{sender: s, described: -1} }

// outdated reports whether the sender's metrics have changed since they were described.
func (src *source) outdated() bool {
	src.sender.mu.Lock()
	defer src.sender.mu.Unlock()
	return src.described != src.sender.changes
}

// spent reports whether the sender needs a new source.
func (src *source) spent() bool {
	src.sender.mu.Lock()
	defer src.sender.mu.Unlock()
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.closed || src.lastID > maxID
}

func (src *source) newID() int32 {
	src.lastID++
	return src.lastID
}

// Describe implements [services.Source].
func (src *source) Describe(services.Call) (*services.Description, error) {
	s := src.sender
	s.mu.Lock()
	defer s.mu.Unlock()
	if src.described == s.changes {
		return nil, nil //nolint:nilnil // The interface gives nil for "unchanged".
	}
	streams := make([]otel.Stream, len(s.streams))
	for i, st := range s.streams {
		streams[i] = st.view(func() time.Duration { return s.clock.now() - st.lifetime(s.clock.expire) })
	}
	s.converter.Prune(streams)
	metrics := s.converter.Convert(streams, nil)
	oldIDs, oldInDoms := src.ids, src.inDoms
	src.described, src.ids, src.metrics, src.inDoms = s.changes, map[string]pcp.PMID{}, map[pcp.PMID]*servedMetric{}, map[pcp.InDomID]*inDom{}
	d := &services.Description{Labels: s.resource.labels}
	prefix := publish.Component(s.resource.service) // as for a bridge that gives the same names
	for i, name := range src.namer.Names(metrics) {
		m := &servedMetric{Metric: metrics[i]}
		declared, err := m.Declaration(name)
		if err != nil {
			src.Tell("the labels of " + name + " are left out: " + err.Error())
		}
		shape := m.Shape()
		desc := pcp.Desc{PMID: oldIDs[name], Type: shape.Type, Sem: shape.Sem, Units: shape.Units, InDom: pcp.NewInDomID(0, catalog.HashedSerial(prefix+"/"+m.InDom()))}
		if desc.PMID == 0 {
			desc.PMID = pcp.PMID(src.newID())
		}
		if m.inDom = src.inDoms[desc.InDom]; m.inDom == nil {
			m.inDom = &inDom{ids: map[uint64]int32{}}
			if old := oldInDoms[desc.InDom]; old != nil {
				m.inDom.ids = old.ids
			}
			src.inDoms[desc.InDom] = m.inDom
			d.InDoms = append(d.InDoms, services.InDom{ID: desc.InDom, Help: m.InDomHelp()})
		}
		m.inDom.metrics, src.ids[name], src.metrics[desc.PMID] = append(m.inDom.metrics, m), desc.PMID, m
		d.Metrics = append(d.Metrics, services.Metric{Name: name, Desc: desc, Help: declared.Help, Labels: declared.Labels})
	}
	return d, nil
}

// Fetch implements [services.Source].
func (src *source) Fetch(_ services.Call, request services.Request) (services.Reply, error) {
	src.sender.mu.Lock()
	defer src.sender.mu.Unlock()
	reply := services.Reply{Vectors: make([]*pdu.Vector, len(request.PMIDs)), Changed: src.described != src.sender.changes}
	var name []byte
	for i, id := range request.PMIDs {
		v, m := &pdu.Vector{PMID: id}, src.metrics[id]
		if reply.Vectors[i] = v; m == nil {
			continue
		}
		v.Reset(id, m.Shape().Type)
		for sample := range m.Samples() {
			name = bridge.AppendInstance(name[:0], sample.Labels)
			if err := v.AddValue(sample.Value); err != nil {
				return services.Reply{}, err
			}
			v.Instances = append(v.Instances, src.instanceID(m.inDom.ids, maphash.Bytes(nameSeed, name)))
		}
	}
	return reply, nil
}

// instanceID returns the id that a name's hash has in ids, and adds one if need be.
func (src *source) instanceID(ids map[uint64]int32, hash uint64) int32 {
	id, known := ids[hash]
	if !known {
		id = src.newID()
		ids[hash] = id
	}
	return id
}

// eachInstance visits the instances of a domain once each, and forgets the ids of those that have gone.
func (src *source) eachInstance(id pcp.InDomID, visit func(id int32, name []byte, labels []bridge.Label)) {
	src.sender.mu.Lock()
	defer src.sender.mu.Unlock()
	d := src.inDoms[id]
	if d == nil {
		return
	}
	current := make(map[uint64]int32, len(d.ids))
	var name []byte
	for _, m := range d.metrics {
		for sample := range m.Samples() {
			name = bridge.AppendInstance(name[:0], sample.Labels)
			if hash := maphash.Bytes(nameSeed, name); current[hash] == 0 {
				current[hash] = src.instanceID(d.ids, hash)
				visit(current[hash], name, sample.Labels)
			}
		}
	}
	d.ids = current
}

// Instances implements [services.Source].
func (src *source) Instances(_ services.Call, inDom pcp.InDomID) (list []services.Instance, _ error) {
	src.eachInstance(inDom, func(id int32, name []byte, _ []bridge.Label) {
		list = append(list, services.Instance{ID: id, Name: string(name)})
	})
	return list, nil
}

// Labels implements [services.Source].
func (src *source) Labels(_ services.Call, inDom pcp.InDomID) (sets []pcp.LabelSet, _ error) {
	src.eachInstance(inDom, func(id int32, _ []byte, labels []bridge.Label) {
		sets = append(sets, pcp.LabelSet{Instance: id, Labels: bridge.Labels(labels)})
	})
	return sets, nil
}

// Store implements [services.Source].
func (src *source) Store(services.Call, []pcp.Sample) error { return pcp.ErrPermission }

// Tell implements [services.Source]. The reply to the next push passes the text on.
func (src *source) Tell(text string) {
	const maxNotices = 8
	src.mu.Lock()
	defer src.mu.Unlock()
	if len(src.notices) < maxNotices {
		src.notices = append(src.notices, text)
	}
}

func (src *source) takeNotices() (notices []string) {
	src.mu.Lock()
	defer src.mu.Unlock()
	notices, src.notices = src.notices, nil
	return notices
}

// Close implements [services.Source]. The next push joins the table again.
func (src *source) Close(error) {
	src.mu.Lock()
	defer src.mu.Unlock()
	src.closed = true
}
