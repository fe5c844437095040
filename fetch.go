package pmda

import (
	"iter"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/pcp"
)

// A Fetch is a request for values, which a [Handler] fills in. It and its
// [Values] are valid only during that call, and are not safe for concurrent use.
//
// A Fetch has no exported fields, and comes only from a call of the Handler.
type Fetch collect.Fetch

// All yields each metric asked for, once, with the place for its values. A
// metric that is given none has "no values available".
func (f *Fetch) All() iter.Seq2[pcp.PMID, *Values] {
	return func(yield func(pcp.PMID, *Values) bool) {
		for id, values := range (*collect.Fetch)(f).All() {
			if !yield(id, (*Values)(values)) {
				return
			}
		}
	}
}

// Wants reports whether the client's profile selects an instance. A Handler
// should add values only for those that it does.
func (f *Fetch) Wants(inDom pcp.InDomID, instance int32) bool {
	selection := (*collect.Fetch)(f).Profile().Selection(inDom)
	return selection.Includes(instance)
}

// Values collects the values of one metric in a [Fetch]. It has no exported
// fields, and comes only from [Fetch.All].
type Values collect.Values

// Add appends the value of one instance, which is [pcp.NoInstance] for a metric
// with a single value. The value must have the type of the metric's descriptor.
// One that is too big, or unlike those before it, fails the metric.
func (v *Values) Add(instance int32, value pcp.Value) { (*collect.Values)(v).Add(instance, value) }

// Fail gives the metric an error in place of any values, earlier or later. Clients
// see it as they would a callback's, but it is not logged. Nil does nothing.
func (v *Values) Fail(err error) { (*collect.Values)(v).Fail(err) }

// Clear discards the metric's values or error, so that a Handler can replace
// what the Registry that it wraps has put there.
func (v *Values) Clear() { (*collect.Values)(v).Clear() }
