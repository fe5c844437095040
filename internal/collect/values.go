package collect

import (
	"fmt"
	"log/slog"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Values is one metric's part of the reply. It has no exported field, because
// pmda.Values is defined as this type.
type Values struct {
	id        pcp.PMID
	vector    *pdu.Vector
	instances []int32 // memory for the vector's instances, where no table supplies them
	fault     error   // to be logged
	onReply   func()  // if set, called when the values go into a reply
}

// Vector returns the values in wire form, for a handler that has them so already.
func (v *Values) Vector() *pdu.Vector { return v.vector }

// Add appends the value of one instance. One that is too big, or of another type
// than those before it, fails the metric.
func (v *Values) Add(instance int32, value pcp.Value) {
	vec := v.vector
	if vec.Code < 0 {
		return
	}
	if len(vec.Instances) == 0 {
		vec.Reset(v.id, value.Type())
		vec.Instances = v.instances[:0]
	}
	if v.fault = vec.AddValue(value); v.fault != nil {
		v.Fail(v.fault)
		return
	}
	vec.Instances = append(vec.Instances, instance)
	v.instances = vec.Instances
}

// Fail gives the metric an error in place of its values, unless err is nil.
func (v *Values) Fail(err error) {
	if err != nil {
		v.vector.Code = answer.Code(err)
	}
}

// Clear discards the metric's values or error.
func (v *Values) Clear() {
	v.vector.Empty()
	v.fault, v.onReply = nil, nil
}

// Encode returns the parts of the reply and its size. The metrics are in the order
// of the request, repeats included. Changes are the flags for the result's head.
func (f *Fetch) Encode(changes int64, log *ratelog.Log) (parts [][]byte, size int) {
	f.result.Seconds = changes
	if f.routine {
		if parts, size = f.gather.EncodeSingles(&f.result); parts != nil {
			return parts, size
		}
	}
	f.result.Vectors = f.result.Vectors[:0]
	room := pdu.MaxResult
	for i, id := range f.request.PMIDs {
		if len(f.values) != len(f.request.PMIDs) {
			i = f.index[id]
		}
		v := &f.values[i]
		vector, fault, size := v.vector, v.fault, v.vector.Size()
		if size > room {
			fault = fmt.Errorf("the reply would pass %d bytes: %w", pdu.MaxResult, pcp.ErrTooBig)
			vector = &pdu.Vector{PMID: id, Code: pcp.ErrTooBig}
			size = vector.Size()
		}
		if fault != nil {
			log.Warn("metric failed", slog.String("pmid", id.String()), fault)
		}
		if v.onReply != nil && vector.Code == 0 {
			v.onReply()
		}
		v.fault, v.onReply, room = nil, nil, room-size
		f.result.Vectors = append(f.result.Vectors, vector)
	}
	return f.gather.Encode(&f.result)
}
