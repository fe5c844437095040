package promname

import (
	"slices"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// units lists each unit under its word in Prometheus and Go, and its UCUM
// symbol in OpenTelemetry. Those that PCP lacks are plain numbers: they are here
// so that nobody takes them for counts.
var units = []struct {
	word, symbol string
	units        pcp.Units
}{
	{"nanoseconds", "ns", pcp.Nanoseconds},
	{"microseconds", "us", pcp.Microseconds},
	{"milliseconds", "ms", pcp.Milliseconds},
	{"seconds", "s", pcp.Seconds},
	{"minutes", "min", pcp.Minutes},
	{"hours", "h", pcp.Hours},
	{"bytes", "By", pcp.Bytes},
	{"kibibytes", "KiBy", pcp.KiB},
	{"mebibytes", "MiBy", pcp.MiB},
	{"gibibytes", "GiBy", pcp.GiB},
	{"tebibytes", "TiBy", pcp.TiB},
	{"celsius", "Cel", pcp.Celsius},
	{"fahrenheit", "[degF]", pcp.Fahrenheit},
	{"kelvin", "K", pcp.Kelvin},
	{"volts", "V", pcp.Volts},
	{"millivolts", "mV", pcp.Millivolts},
	{"amperes", "A", pcp.Amps},
	{"milliamperes", "mA", pcp.Milliamps},
	{"kilowatts", "kW", pcp.Kilowatts},
	{"watts", "W", pcp.Watts},
	{"milliwatts", "mW", pcp.Milliwatts},
	{"days", "d", 0},
	{"bits", "bit", 0},
	{"kilobytes", "kBy", 0}, // PCP's Kbyte is 1024 bytes
	{"megabytes", "MBy", 0},
	{"gigabytes", "GBy", 0},
	{"joules", "J", 0},
	{"grams", "g", 0},
	{"meters", "m", 0},
	{"hertz", "Hz", 0},
	{"percent", "%", 0},
	{"ratio", "1", 0},
}

// UnitsOfWord returns the units that a plural such as "seconds" names.
func UnitsOfWord(word string) (_ pcp.Units, known bool) {
	for _, u := range units {
		if u.word == word {
			return u.units, true
		}
	}
	return 0, false
}

// UnitsOfSymbol returns the units that a UCUM symbol such as "By" names.
func UnitsOfSymbol(symbol string) (_ pcp.Units, known bool) {
	for _, u := range units {
		if u.symbol == symbol {
			return u.units, true
		}
	}
	return 0, false
}

// Units returns what a family measures, by the words of its declared unit or of
// its name. With counter, a family that names no unit counts things.
func Units(name string, counter bool) pcp.Units {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == ':' || r == '.' })
	if len(words) > 0 && words[len(words)-1] == "count" {
		return pcp.Count
	}
	for i, word := range slices.Backward(words) {
		if i > 0 && words[i-1] == "per" {
			if per, known := UnitsOfWord(word + "s"); known {
				return Rate(lastUnit(words[:i-1], pcp.Count), per)
			}
		}
	}
	if counter {
		return lastUnit(words, pcp.Count)
	}
	return lastUnit(words, 0)
}

func lastUnit(words []string, otherwise pcp.Units) pcp.Units {
	for _, word := range slices.Backward(words) {
		if u, known := UnitsOfWord(word); known {
			return u
		}
	}
	return otherwise
}

// Rate returns amount divided by per, or a plain number if PCP cannot say that.
func Rate(amount, per pcp.Units) pcp.Units {
	if amount == 0 || per == 0 || dimension(amount) == dimension(per) || dimension(per) == 0 {
		return 0
	}
	return amount.Per(per)
}

// dimension returns the base unit of u's kind, and 0 for physical units.
func dimension(u pcp.Units) pcp.Units {
	switch u {
	case pcp.Nanoseconds, pcp.Microseconds, pcp.Milliseconds, pcp.Seconds, pcp.Minutes, pcp.Hours:
		return pcp.Seconds
	case pcp.Bytes, pcp.KiB, pcp.MiB, pcp.GiB, pcp.TiB:
		return pcp.Bytes
	case pcp.Count:
		return pcp.Count
	default:
		return 0
	}
}
