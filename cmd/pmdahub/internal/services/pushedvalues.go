package services

import (
	"unsafe"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A pushedSource gives its instances the table's ids itself, through the cursor in each
// request. So a series has its name and its id once, and the table keeps no list of them.

// pushedCursor returns nil if clients know the mapping's metrics without instances.
func (f *mapping) pushedCursor() *instcache.Cursor {
	if f == nil || f.to == nil {
		return nil
	}
	if f.cursor == nil {
		f.cursor = f.to.cache.Cursor()
		f.cursor.SharesNames = true
	}
	return f.cursor
}

func (s *pushedSource) Fetch(call Call, request Request) (Reply, error) {
	reply := Reply{Vectors: make([]*pdu.Vector, len(request.PMIDs)), Changed: s.hasChanged()}
	r := s.set.Read((*client.Client)(call.Client), true)
	defer r.Done()
	for i, id := range request.PMIDs {
		m, cursor := s.metrics[id], request.cursors[i]
		if m == nil { // It has gone, and the table has refused the description that says so.
			reply.Vectors[i] = &pdu.Vector{PMID: id}
			continue
		}
		v := &m.vector
		if cursor == nil {
			v = new(pdu.Vector) // The metric may be asked for again, with instances.
		}
		instances := v.Instances
		v.Reset(id, m.Type)
		v.Instances, reply.Vectors[i] = instances[:0], v
		eachInstance(r, m.Metric, cursor, func(id int32, one engine.Sample) {
			if !one.Absent {
				v.AddNumber(uint64(one.Value))
				v.Instances = append(v.Instances, id)
			}
		})
	}
	return reply, nil
}

// Instances returns no list, as the cursor has it.
func (s *pushedSource) Instances(call Call, inDom pcp.InDomID) ([]pdu.Row, error) {
	s.list(call, inDom, func(int32, engine.Sample) {})
	return nil, nil
}

func (s *pushedSource) Labels(call Call, inDom pcp.InDomID) (sets []pcp.LabelSet, _ error) {
	s.list(call, inDom, func(id int32, one engine.Sample) {
		sets = append(sets, pcp.LabelSet{Instance: id, Labels: one.Packed().Labels()})
	})
	return sets, nil
}

func (s *pushedSource) list(call Call, inDom pcp.InDomID, visit func(int32, engine.Sample)) {
	r := s.set.Read((*client.Client)(call.Client), false)
	defer r.Done()
	if m := s.inDoms[inDom]; m != nil {
		eachInstance(r, m, call.cursor, visit)
	}
}

// eachInstance visits the samples of m with their ids. Without a cursor, that is only the one without labels.
func eachInstance(r engine.Reader, m *engine.Metric, cursor *instcache.Cursor, visit func(int32, engine.Sample)) {
	if cursor != nil {
		cursor.Begin()
		defer cursor.End(true)
	}
	var name []byte
	_ = r.Each(m, func(one engine.Sample) { // Only a snapshot can lack a metric.
		id, err := pcp.NoInstance, error(nil)
		switch {
		case cursor == nil && (one.With != "" || one.Text.Name() != ""):
			return
		case cursor == nil:
		case one.With == "":
			id, err = cursor.Add(one.Text.Name())
		default:
			// Next only compares the name, so a known one needs no memory of its own.
			name = one.With.AppendInstance(name[:0], one.Text)
			var known bool
			if id, known = cursor.Next(unsafe.String(unsafe.SliceData(name), len(name))); !known {
				id, err = cursor.Add(string(name))
			}
		}
		if err == nil {
			visit(id, one)
		}
	})
}
