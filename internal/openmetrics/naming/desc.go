package naming

import (
	"errors"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/openmetrics/expo"
	"github.com/pmdago/pmda/internal/openmetrics/text"
	"github.com/pmdago/pmda/pcp"
)

// A Desc says how to serve the samples of one name.
type Desc struct {
	Type  pcp.Type
	Sem   pcp.Sem
	Units pcp.Units
	// Explicit means that a METADATA line or a PCP comment gave the descriptor.
	// Samples may then name their instances; see GivenInstance.
	Explicit bool
	// Singular means that labels make no instances.
	Singular bool
}

// Declared returns the descriptor of a sample that adds suffix to the name of
// a family of the given type. Without a known type it is Guess.
func Declared(sample, familyType, suffix string) Desc {
	d := Desc{Type: pcp.TypeFloat64, Sem: pcp.Instant, Units: unitsIn(strings.Split(sample, "_"))}
	switch familyType {
	case "counter":
		d.Sem = pcp.Counter
	case "histogram", "summary":
		if suffix != "" {
			d.Sem = pcp.Counter
		}
	case "gauge", "gaugehistogram", "info", "stateset", "instant", "discrete":
	default:
		return Guess(sample, "")
	}
	switch suffix {
	case "_bucket", "_count", "_gcount":
		d.Units = pcp.Count
	case "_created": // a time since the epoch
		d.Sem, d.Units = pcp.Instant, pcp.Seconds
	}
	return d
}

// Guess returns the descriptor that PCP's Python agent gives to a sample that
// follows a TYPE comment, whatever name the comment has. Archives hold these
// descriptors, so the rules cannot change.
func Guess(sample, precedingType string) Desc {
	words := strings.Split(sample, "_")
	has := func(word string) bool { return slices.Contains(words, word) }
	bucket := precedingType == "histogram" && has("bucket")

	d := Desc{Type: pcp.TypeFloat64, Sem: pcp.Instant, Units: unitsIn(words)}
	if precedingType == "counter" || bucket || has("total") || has("count") || has("sum") {
		d.Sem = pcp.Counter
	}
	if bucket || has("count") && (precedingType == "histogram" || precedingType == "summary") {
		d.Units = pcp.Count
	}
	return d
}

func unitsIn(words []string) pcp.Units {
	switch {
	case slices.Contains(words, "seconds"):
		return pcp.Seconds
	case slices.Contains(words, "microseconds"):
		return pcp.Microseconds
	case slices.Contains(words, "bytes"):
		return pcp.Bytes
	}
	return 0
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
	typ, fields := text.Word(fields)
	indom, fields := text.Word(fields)
	sem, units := text.Word(fields)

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
func ParsePCP(c expo.Comment) (Desc, error) {
	if c.Keyword == "PCP" {
		return ParseDesc("double - " + c.Rest)
	}
	_, fields := text.Word(c.Rest)
	return ParseDesc(fields)
}
