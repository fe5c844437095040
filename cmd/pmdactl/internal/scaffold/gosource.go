package scaffold

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/pcp"
)

// The functions here spell values as Go source. For a value that a
// declaration can leave out, they return "".

// goTypes are the results of accessors. The other types have no accessor.
var goTypes = map[pcp.Type]string{
	pcp.TypeInt32: "int32", pcp.TypeUint32: "uint32", pcp.TypeInt64: "int64", pcp.TypeUint64: "uint64",
	pcp.TypeFloat32: "float32", pcp.TypeFloat64: "float64", pcp.TypeString: "string",
	pcp.TypeAggregate: "[]byte", pcp.TypeStaticAggregate: "[]byte",
}

var typeNames = map[pcp.Type]string{
	pcp.TypeUnsupported: "Unsupported", pcp.TypeInt32: "Int32", pcp.TypeUint32: "Uint32", pcp.TypeInt64: "Int64",
	pcp.TypeUint64: "Uint64", pcp.TypeFloat32: "Float32", pcp.TypeFloat64: "Float64", pcp.TypeString: "String",
	pcp.TypeAggregate: "Aggregate", pcp.TypeStaticAggregate: "StaticAggregate",
	pcp.TypeEvent: "Event", pcp.TypeHighResEvent: "HighResEvent",
}

func typeSource(t pcp.Type) string {
	if name, known := typeNames[t]; known {
		return "pcp.Type" + name
	}
	return fmt.Sprintf("pcp.Type(%d)", t)
}

var semSource = map[pcp.Sem]string{pcp.Counter: "pcp.Counter", pcp.Instant: "pcp.Instant", pcp.Discrete: "pcp.Discrete"}

var unitNames = []struct {
	units pcp.Units
	name  string
}{
	{pcp.Count, "Count"},
	{pcp.Bytes, "Bytes"}, {pcp.KiB, "KiB"}, {pcp.MiB, "MiB"}, {pcp.GiB, "GiB"}, {pcp.TiB, "TiB"}, {pcp.PiB, "PiB"}, {pcp.EiB, "EiB"},
	{pcp.Nanoseconds, "Nanoseconds"}, {pcp.Microseconds, "Microseconds"}, {pcp.Milliseconds, "Milliseconds"},
	{pcp.Seconds, "Seconds"}, {pcp.Minutes, "Minutes"}, {pcp.Hours, "Hours"},
	{pcp.Celsius, "Celsius"}, {pcp.Fahrenheit, "Fahrenheit"}, {pcp.Kelvin, "Kelvin"},
	{pcp.Volts, "Volts"}, {pcp.Millivolts, "Millivolts"}, {pcp.Microvolts, "Microvolts"},
	{pcp.Amps, "Amps"}, {pcp.Milliamps, "Milliamps"}, {pcp.Microamps, "Microamps"},
	{pcp.Kilowatts, "Kilowatts"}, {pcp.Watts, "Watts"}, {pcp.Milliwatts, "Milliwatts"}, {pcp.Microwatts, "Microwatts"},
}

// unitsSource keeps every bit, since PCP compares units as numbers.
func unitsSource(u pcp.Units) string {
	if u == 0 {
		return ""
	}
	for _, a := range unitNames {
		if a.units == u {
			return "pcp." + a.name
		}
	}
	for _, a := range unitNames {
		for _, b := range unitNames {
			if a.units.Per(b.units) == u {
				return fmt.Sprintf("pcp.%s.Per(pcp.%s)", a.name, b.name)
			}
		}
	}
	return fmt.Sprintf("%#08x /* %v */", uint32(u), u)
}

// tagsSource returns the tags of the field that declares m below parent. If tags cannot
// say all of it, they leave the field to a column, and ok is false.
func tagsSource(m inventory.Metric, parent string) (tags string, ok bool) {
	d := m.Desc
	name, below := strings.CutPrefix(m.Name, parent+".")
	units, err := pcp.ParseUnits(d.Units.String())
	if !below || err != nil || units != d.Units || semSource[d.Sem] == "" || len(m.Aliases)+len(m.Labels) > 0 {
		return "`pcp:\"-\"`", false
	}
	options := []string{name, d.Sem.String()}
	if units != 0 {
		options = append(options, units.String())
	}
	tags = fmt.Sprintf(`pcp:"%s,id=%d.%d"`, strings.Join(options, ","), d.PMID.Cluster(), d.PMID.Item())
	if m.Help != "" {
		tags += " help:" + strconv.Quote(m.Help)
	}
	return "`" + strings.ReplaceAll(tags, "`", `\x60`) + "`", true
}

// textSource gives each line of text a line of source.
func textSource(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strconv.Quote(line))
	}
	return strings.Join(lines, " +\n")
}

func stringsSource(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return fmt.Sprintf("%#v", list)
}

// labelsSource returns one line.
func labelsSource(labels pcp.Labels) string {
	if len(labels) == 0 {
		return ""
	}
	var items []string
	for _, l := range labels {
		value := string(l.AppendJSON(nil))
		item := fmt.Sprintf("pcp.JSONLabel(%q, %q)", l.Name(), value)
		n, err := strconv.ParseInt(value, 10, 32)
		switch {
		case strings.HasPrefix(value, `"`):
			item = fmt.Sprintf("pcp.NewLabel(%q, %q)", l.Name(), l.Text())
		case value == "true" || value == "false" || err == nil && strconv.FormatInt(n, 10) == value:
			item = fmt.Sprintf("pcp.NewLabel(%q, %s)", l.Name(), value)
		}
		if l.IsOptional() {
			item += ".Optional()"
		}
		items = append(items, item)
	}
	return "pcp.Labels{" + strings.Join(items, ", ") + "}"
}

func field(name, value string) string {
	if value == "" {
		return ""
	}
	return name + ": " + value
}

func joinFields(fields ...string) string { return strings.Join(nonEmpty(fields), ", ") }

// literal returns the braces of a composite literal, with a line for each part.
func literal(lines ...string) string { return "{\n" + strings.Join(nonEmpty(lines), ",\n") + ",\n}" }

func nonEmpty(list []string) []string {
	return slices.DeleteFunc(list, func(s string) bool { return s == "" })
}
