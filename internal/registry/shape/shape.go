// Package shape holds the rule for a metric that another program defines, and
// that comes back with another type, semantics, units or kind of instances.
//
// pmlogger records a descriptor once, so one that was served never changes.
// Values that fit it are served under it, and the rest get a second name.
// docs/reliability.md gives the rule to users.
package shape

import (
	"fmt"
	"hash/fnv"
	"log/slog"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// A Shape is a descriptor without its ids.
type Shape struct {
	Type      pcp.Type
	Sem       pcp.Sem
	Units     pcp.Units
	Instances bool
}

// Of returns the shape of d.
func Of(d pcp.Desc) Shape { return Shape{d.Type, d.Sem, d.Units, d.InDom != pcp.NullInDom} }

// String returns text such as "float64 counter in byte with instances".
func (s Shape) String() string {
	text := fmt.Sprint(s.Type, " ", s.Sem)
	if s.Units != 0 {
		text += " in " + s.Units.String()
	}
	if s.Instances {
		return text + " with instances"
	}
	return text + " without instances"
}

// holdsValuesOf reports whether each value of other can be served as s, with
// the same meaning and with nothing lost.
func (s Shape) holdsValuesOf(other Shape) bool {
	return s.Sem == other.Sem && s.Units == other.Units && widens(other.Type, s.Type)
}

// A Target is a metric to register.
type Target struct {
	Name string

	// Shape is what to declare. Values of another type go through [Convert]. If
	// it has instances and a value has none, the value's row is named "", which
	// clients see as "(empty)".
	Shape Shape

	// InDom is the instance domain that Name was served with, and must keep. It
	// is pcp.NullInDom for a new name and for a shape without instances.
	InDom pcp.InDomID
}

// A Plan says where the values of one metric go.
type Plan struct {
	// Target takes all values, but for the one that Plain takes.
	Target

	// Plain, if not nil, is the metric's own name. It has no instances, and so
	// goes on serving only the series that has no labels, when there is one.
	Plain *Target

	// Change is nil unless Target is a second name.
	Change *Change
}

// A Change is why a metric has a second name.
type Change struct {
	Name, SecondName string
	Was, Now         Shape
}

// String returns a sentence for a status.
func (c *Change) String() string {
	return fmt.Sprintf("%s was %v and is now %v, so it is served as %s", c.Name, c.Was, c.Now, c.SecondName)
}

// Message is what every program logs for a Change.
const Message = "metric changed its shape, and is served under a second name"

// Log warns of c.
func (c *Change) Log(log *ratelog.Log) {
	log.Print(slog.LevelWarn, Message, slog.String("metric", c.Name), slog.String("second_name", c.SecondName),
		slog.String("was", c.Was.String()), slog.String("now", c.Now.String()))
}

// Place decides where to serve the metric called name, whose values now have
// the shape offered. served returns the descriptor that a name last had, as
// Registry.LastDesc does.
func Place(served func(name string) (pcp.Desc, bool), name string, offered Shape) Plan {
	var plan Plan
	for candidate := name; ; candidate = SecondName(candidate, offered) {
		desc, known := served(candidate)
		old := Target{candidate, Of(desc), desc.InDom}
		switch holds := old.Shape.holdsValuesOf(offered); {
		case !known:
			plan.Target = Target{candidate, offered, pcp.NullInDom}
		case holds && (old.Shape.Instances || !offered.Instances):
			plan.Target = old
		case candidate != name:
			continue // a program has used the second name for a metric of its own
		default:
			if plan.Change = (&Change{Name: name, Was: old.Shape, Now: offered}); holds {
				plan.Plain = &old
			}
			continue
		}
		if plan.Change != nil {
			plan.Change.SecondName = candidate
		}
		return plan
	}
}

// SecondName returns the name for values of shape s that do not fit the
// descriptor of name. Archives hold these names, so the rule cannot change.
func SecondName(name string, s Shape) string {
	h := fnv.New32a()
	_, _ = fmt.Fprintf(h, "%d %d %d %t", s.Type, s.Sem, uint64(s.Units), s.Instances) // a hash never fails
	return fmt.Sprintf("%s_shape_%08x", name, h.Sum32())
}
