package collect

import (
	"fmt"
	"iter"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// maxIDs is the most metrics in one request. pmcd stays far below it.
const maxIDs = 1 << 16

// Decode readies f for the request p, keeping the memory of the last one.
func (f *Fetch) Decode(p pdu.PDU, profile *Profile) error {
	if err := f.request.Decode(p); err != nil {
		return err
	}
	if n := len(f.request.PMIDs); n == 0 || n > maxIDs {
		return fmt.Errorf("a fetch of %d metrics, outside 1 to %d: %w", n, maxIDs, pcp.ErrTooBig)
	}
	f.profile = profile
	// The commonest case is one client that asks for the same metrics every time.
	if f.repeated = slices.Equal(f.request.PMIDs, f.ids); !f.repeated {
		f.indexRequest()
	}
	return nil
}

func (f *Fetch) indexRequest() {
	if f.index == nil {
		f.index = map[pcp.PMID]int{}
	}
	if f.plan != nil {
		f.plan.version = 0 // A handler may answer this request without the registry, and the next with it.
	}
	clear(f.index)
	f.ids, f.values = f.ids[:0], slices.Grow(f.values[:0], len(f.request.PMIDs))
	for _, id := range f.request.PMIDs {
		if _, repeated := f.index[id]; repeated {
			continue
		}
		f.index[id], f.ids = len(f.ids), append(f.ids, id)
		v := extend(&f.values)
		if v.id = id; v.vector == nil {
			v.vector = new(pdu.Vector)
		}
		v.vector.PMID = id
	}
}

// All yields each metric asked for, once, with the place for its values.
func (f *Fetch) All() iter.Seq2[pcp.PMID, *Values] {
	return func(yield func(pcp.PMID, *Values) bool) {
		for i := range f.values {
			if v := &f.values[i]; !yield(v.id, v) {
				return
			}
		}
	}
}

// Profile returns the client's choice of instances.
func (f *Fetch) Profile() *Profile { return f.profile }

// extend lengthens s by one element, which keeps whatever memory it held when s
// was last that long.
func extend[T any](s *[]T) *T {
	*s = resize(*s, len(*s)+1)
	return &(*s)[len(*s)-1]
}

func resize[T any](s []T, n int) []T { return slices.Grow(s, max(n-len(s), 0))[:n] }
