package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

var (
	errMissing = fmt.Errorf("missing from a reading that partly failed: %w", pcp.ErrAgain)
	errTwice   = errors.New("the reading has it twice")
)

// An entry is one metric from reading to reading. The mirror's lock guards it.
type entry struct {
	id       identity
	declared Metric // without samples
	moved    bool   // to its spare name, where it stays for as long as it exists
	reading  uint64 // the last that had it

	// served is empty while the entry is not registered. It has two members when
	// a series without labels stays under a name that the others do not fit.
	served  []*registration
	renamed bool // because its shape has changed

	current *Metric // nil if the last reading lacked it
}

// name returns the entry's name below the prefix, before the rule for shapes.
func (e *entry) name() string { return e.id.nameIf(e.moved) }

func (e *entry) setCurrent(m *Metric) {
	e.current = m
	for _, r := range e.served {
		r.current.Store(m)
	}
}

// A placement is a name, and the samples of an entry that are served under it.
type placement struct {
	shape.Target
	labelledOnly bool
}

// placements applies a plan to the entry's current samples.
func (e *entry) placements(plan shape.Plan) []placement {
	list := []placement{{plan.Target, plan.Plain != nil}}
	if plan.Plain != nil && e.current != nil {
		for s := range e.current.samples {
			if unlabelled(s) {
				return append(list, placement{Target: *plan.Plain})
			}
		}
	}
	return list
}

func unlabelled(s Sample) bool {
	for _, l := range s.Labels {
		if !l.Unnamed {
			return false
		}
	}
	return true
}

// A registration is a placement in the registry. The registry's callbacks read
// current without a lock, and the other fields never change.
type registration struct {
	placement
	source pmda.Source
	inDom  *sharedInDom // nil without instances

	// current stops following the entry when the registration is withdrawn, so
	// that a fetch in progress never reads values of another shape.
	current atomic.Pointer[Metric]
}

// group returns the source of a metric without instances. It calls repeated if
// several samples want its one value.
func (r *registration) group(m pmda.Metric, repeated func()) pmda.Source {
	return &pmda.Group[Sample]{
		Columns: columns(m, r.Shape.Type),
		Collect: func(context.Context) (first Sample, err error) {
			err = errMissing
			if current := r.current.Load(); current != nil {
				for s := range current.samples {
					switch {
					case !unlabelled(s):
					case err == nil:
						repeated()
					default:
						first, err = s, nil
					}
				}
			}
			return first, err
		},
	}
}

func (r *registration) table(m pmda.Metric) pmda.Source {
	return &pmda.Table[Sample]{
		InDom:   &r.inDom.InDom,
		Columns: columns(m, r.Shape.Type),
		Labels:  func(s Sample) pcp.Labels { return Labels(s.Labels) },
		Collect: func(_ context.Context, rows *pmda.Rows[Sample]) error {
			current := r.current.Load()
			if current == nil {
				return errMissing
			}
			var name []byte
			for s := range current.samples {
				if name = AppendInstance(name[:0], s.Labels); len(name) > 0 || !r.labelledOnly {
					rows.AddKeyed("", string(name), s) // a hashed id needs no saved state
				}
			}
			return nil
		},
	}
}

func columns(m pmda.Metric, typ pcp.Type) []pmda.Column[Sample] {
	switch typ {
	case pcp.TypeInt64:
		return []pmda.Column[Sample]{pmda.Col(m, valueAs[int64])}
	case pcp.TypeUint64:
		return []pmda.Column[Sample]{pmda.Col(m, valueAs[uint64])}
	default:
		return []pmda.Column[Sample]{pmda.Col(m, valueAs[float64])}
	}
}

func valueAs[N Number](s Sample) N {
	v, _ := pcp.As[N](s.Value)
	return v
}
