package expo

import (
	"errors"

	"github.com/pmdago/pmda/pcp"
)

// A Desc says how to serve the samples of one name.
type Desc struct {
	Type  pcp.Type
	Sem   pcp.Sem
	Units pcp.Units
	// Explicit means that a METADATA line or a PCP comment gave the descriptor.
	// Samples may then name their instances.
	Explicit bool
	// Singular means that labels make no instances.
	Singular bool
}

var (
	types = map[string]pcp.Type{
		"32": pcp.TypeInt32, "u32": pcp.TypeUint32, "64": pcp.TypeInt64, "u64": pcp.TypeUint64,
		"float": pcp.TypeFloat32, "double": pcp.TypeFloat64, "string": pcp.TypeString,
	}
	semantics = map[string]pcp.Sem{"counter": pcp.Counter, "instant": pcp.Instant, "discrete": pcp.Discrete}

	errType      = errors.New("the type is not one of 32, u32, 64, u64, float, double and string: using double")
	errSemantics = errors.New("the semantics are not counter, instant or discrete: using instant")
	errCounter   = errors.New("a string cannot be a counter: using instant")
	errUnits     = errors.New("unknown units: using none")
)

// ParseDesc reads "type indom semantics units". The result is usable even with
// an error, which says what was put in place of a field that is wrong.
func ParseDesc(fields string) (Desc, error) {
	typ, fields := Word(fields)
	indom, fields := Word(fields)
	sem, units := Word(fields)

	d := Desc{Explicit: true, Singular: indom == "PM_INDOM_NULL"}
	var problem, err error
	var ok bool
	if d.Units, err = pcp.ParseUnits(units); err != nil {
		d.Units, problem = 0, errUnits
	}
	if d.Sem, ok = semantics[sem]; !ok {
		d.Sem, problem = pcp.Instant, errSemantics
	}
	if d.Type, ok = types[typ]; !ok {
		d.Type, problem = pcp.TypeFloat64, errType
	}
	if d.Type == pcp.TypeString && d.Sem == pcp.Counter {
		d.Sem, problem = pcp.Instant, errCounter
	}
	return d, problem
}

// ParsePCP is ParseDesc for a comment, which is "PCP5 name pmid type indom
// semantics units" or the older "PCP name semantics units".
func ParsePCP(c Comment) (Desc, error) {
	if c.Keyword == "PCP" {
		return ParseDesc("double - " + c.Rest)
	}
	_, fields := Word(c.Rest)
	return ParseDesc(fields)
}
