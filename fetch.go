package pmda

import (
	"fmt"
	"iter"
	"log/slog"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// A Fetch is a request for values, which a [Handler] fills in. It and its
// [Values] are valid only during that call, and are not safe for concurrent use.
type Fetch struct {
	request  pdu.Fetch
	profile  *profile
	values   []Values         // one for each distinct PMID
	index    map[pcp.PMID]int // into values
	repeated bool             // the metrics are those of the last request

	// A Registry's working memory.
	plan      *plan
	aside     *plan // for sources that run while trees are refreshed
	asideLate chan bool

	result pdu.Result
	gather pdu.Gather
}

// All yields each metric asked for, once, with the place for its values. A
// metric that is given none has "no values available".
func (f *Fetch) All() iter.Seq2[pcp.PMID, *Values] {
	return func(yield func(pcp.PMID, *Values) bool) {
		for i := range f.values {
			if v := &f.values[i]; !yield(v.id, v) {
				return
			}
		}
	}
}

// Wants reports whether the client's profile selects an instance. A Handler
// should add values only for those that it does.
func (f *Fetch) Wants(inDom pcp.InDomID, instance int32) bool {
	s := f.profile.selection(inDom)
	return s.includes(instance)
}

// Values collects the values of one metric in a [Fetch].
type Values struct {
	id      pcp.PMID
	vector  *pdu.Vector
	own     []int32 // memory for the vector's instances, where no table supplies them
	fault   error   // to be logged
	receipt func()  // if set, called when the values go into a reply
}

// Add appends the value of one instance, which is [pcp.NoInstance] for a metric
// with a single value. The value must have the type of the metric's descriptor.
// One that is too big, or unlike those before it, fails the metric.
func (v *Values) Add(instance int32, value pcp.Value) {
	vec := v.vector
	if vec.Code < 0 {
		return
	}
	if len(vec.Instances) == 0 {
		vec.Reset(v.id, value.Type())
		vec.Instances = v.own[:0]
	}
	if v.fault = vec.AddValue(value); v.fault != nil {
		v.Fail(v.fault)
		return
	}
	vec.Instances = append(vec.Instances, instance)
	v.own = vec.Instances
}

// Fail gives the metric an error in place of any values, earlier or later. Clients
// see it as they would a callback's, but it is not logged. Nil does nothing.
func (v *Values) Fail(err error) {
	if err != nil {
		v.vector.Code = codeFor(err)
	}
}

// Clear discards the metric's values or error, so that a Handler can replace
// what the Registry that it wraps has put there.
func (v *Values) Clear() {
	v.vector.Empty()
	v.fault, v.receipt = nil, nil
}

// reset readies f for the request p, keeping the memory of the last one.
func (f *Fetch) reset(p pdu.PDU, profile *profile) error {
	if err := f.request.Decode(p); err != nil {
		return err
	}
	if n := len(f.request.PMIDs); n == 0 || n > maxFetchIDs {
		return fmt.Errorf("a fetch of %d metrics, outside 1 to %d: %w", n, maxFetchIDs, pcp.ErrTooBig)
	}
	f.profile = profile
	if f.repeated = f.repeatsLastRequest(); !f.repeated {
		f.indexRequest()
	}
	for i := range f.values {
		f.values[i].Clear()
	}
	return nil
}

// repeatsLastRequest spots the commonest case: one client, polling.
func (f *Fetch) repeatsLastRequest() bool {
	if len(f.request.PMIDs) != len(f.values) {
		return false
	}
	for i, id := range f.request.PMIDs {
		if id != f.values[i].id {
			return false
		}
	}
	return true
}

func (f *Fetch) indexRequest() {
	if f.index == nil {
		f.index = map[pcp.PMID]int{}
	}
	clear(f.index)
	f.values = f.values[:0]
	for _, id := range f.request.PMIDs {
		if _, repeated := f.index[id]; repeated {
			continue
		}
		f.index[id] = len(f.values)
		v := extend(&f.values)
		if v.id = id; v.vector == nil {
			v.vector = new(pdu.Vector)
		}
		v.vector.PMID = id
	}
}

// extend lengthens s by one element, which keeps whatever memory it held when s
// was last that long.
func extend[T any](s *[]T) *T {
	if len(*s) == cap(*s) {
		var zero T
		*s = append(*s, zero)
	} else {
		*s = (*s)[:len(*s)+1]
	}
	return &(*s)[len(*s)-1]
}

// encode returns the reply, in the order of the request, repeats included.
func (f *Fetch) encode(changes int64, log *ratelog.Log) (parts [][]byte, size int) {
	f.result.Seconds, f.result.Vectors = changes, f.result.Vectors[:0]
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
		if v.receipt != nil && vector.Code == 0 {
			v.receipt()
		}
		room -= size
		f.result.Vectors = append(f.result.Vectors, vector)
	}
	return f.gather.Encode(&f.result)
}
