package promname

import (
	"slices"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// suffixes lists what each type of family may add to its name in a sample.
var suffixes = map[string][]string{
	"counter":        {"_total", "_created"},
	"histogram":      {"_bucket", "_count", "_sum", "_created"},
	"gaugehistogram": {"_bucket", "_gcount", "_gsum", "_count", "_sum"},
	"summary":        {"_count", "_sum", "_created"},
	"info":           {"_info"},
}

// HasSuffix reports whether a family of the given type, spelled as in a TYPE
// comment, may have samples that add suffix to its name.
func HasSuffix(familyType, suffix string) bool { return slices.Contains(suffixes[familyType], suffix) }

// Declared returns the semantics and units of a sample that adds suffix to the
// name of a family of the given type. Without a known type it is [Guess].
// It knows only the units that PCP's Python agent knows; [Units] knows more.
func Declared(sample, familyType, suffix string) (pcp.Sem, pcp.Units) {
	sem := pcp.Instant
	switch familyType {
	case "counter":
		sem = pcp.Counter
	case "histogram", "summary":
		if suffix != "" {
			sem = pcp.Counter
		}
	case "gauge", "gaugehistogram", "info", "stateset", "instant", "discrete":
	default:
		return Guess(sample, "")
	}
	switch suffix {
	case "_bucket", "_count", "_gcount":
		return sem, pcp.Count
	case "_created": // This is a time since the epoch.
		return pcp.Instant, pcp.Seconds
	}
	return sem, basicUnits(strings.Split(sample, "_"))
}

// Guess returns the semantics and units that PCP's Python agent gives to a
// sample that follows a TYPE comment, whatever name the comment has.
func Guess(sample, precedingType string) (pcp.Sem, pcp.Units) {
	words := strings.Split(sample, "_")
	has := func(word string) bool { return slices.Contains(words, word) }
	bucket := precedingType == "histogram" && has("bucket")

	sem := pcp.Instant
	if precedingType == "counter" || bucket || has("total") || has("count") || has("sum") {
		sem = pcp.Counter
	}
	if bucket || has("count") && (precedingType == "histogram" || precedingType == "summary") {
		return sem, pcp.Count
	}
	return sem, basicUnits(words)
}

// basicUnits looks for the three words that PCP's Python agent knows, in its order.
func basicUnits(words []string) pcp.Units {
	for _, word := range [...]string{"seconds", "microseconds", "bytes"} {
		if slices.Contains(words, word) {
			u, _ := UnitsOfWord(word)
			return u
		}
	}
	return 0
}
