package pcp

import "fmt"

// A Desc describes how to read a metric's values.
type Desc struct {
	PMID  PMID
	Type  Type
	InDom InDomID // NullInDom for a single value; note that this is not the zero value
	Sem   Sem
	Units Units
}

// A Type is the type of a metric's values.
type Type int32

// The types, with their numbers on the wire.
const (
	TypeUnsupported Type = iota - 1 // the metric has no values on this system
	TypeInt32
	TypeUint32
	TypeInt64
	TypeUint64
	TypeFloat32
	TypeFloat64
	TypeString
	TypeAggregate       // opaque bytes
	TypeStaticAggregate // as TypeAggregate; the difference matters only in C
	TypeEvent           // event records, timed to the microsecond
	TypeHighResEvent    // event records, timed to the nanosecond
)

var typeNames = [...]string{
	"unsupported", "int32", "uint32", "int64", "uint64", "float32", "float64",
	"string", "aggregate", "static aggregate", "event", "high-resolution event",
}

// String returns a name such as "uint64".
func (t Type) String() string {
	if t < TypeUnsupported || t > TypeHighResEvent {
		return fmt.Sprintf("type %d", int32(t))
	}
	return typeNames[t-TypeUnsupported]
}

// Sem (short for semantics) says how a metric's values relate over time.
type Sem int32

// The semantics, with their numbers on the wire.
const (
	Counter  Sem = 1 // only grows; clients show its rate
	Instant  Sem = 3 // holds at the moment of the fetch, like a queue's length
	Discrete Sem = 4 // holds until a different value is seen, like a setting
)

// String returns "counter", "instant" or "discrete".
func (s Sem) String() string {
	switch s {
	case Counter:
		return "counter"
	case Instant:
		return "instant"
	case Discrete:
		return "discrete"
	}
	return fmt.Sprintf("semantics %d", int32(s))
}
