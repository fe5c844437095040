package pcp

import (
	"fmt"
	"strconv"
	"strings"
)

// unitWords maps each lower-case spelling, less any plural s, to its unit.
var unitWords = func() map[string]Units {
	words := map[string]Units{
		"count": Count, "b": Bytes,
		"nanosecond": Nanoseconds, "nsec": Nanoseconds, "ns": Nanoseconds,
		"microsecond": Microseconds, "usec": Microseconds, "us": Microseconds,
		"millisecond": Milliseconds, "msec": Milliseconds, "ms": Milliseconds,
		"second": Seconds, "s": Seconds, "minute": Minutes, "hr": Hours, "h": Hours,
	}
	for scale, name := range timeNames {
		words[name] = Nanoseconds | Units(scale)<<12
	}
	for scale, prefix := range []string{"", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"} {
		u := Bytes | Units(scale)<<16
		words[prefix+"byte"] = u
		if prefix != "" {
			for _, suffix := range []string{"byte", "ibyte", "b", "ib"} {
				words[prefix[:1]+suffix] = u
			}
		}
	}
	return words
}()

// ParseUnits reads units as [Units.String] writes them, such as "Kbyte / sec",
// "count x 10^3" or "byte / sec^2", and in common spellings such as "KiB/s".
// "none" and the empty string are a plain number. Errors wrap [ErrUnit].
func ParseUnits(s string) (Units, error) {
	var factors [dimensions]factor
	sign := 1
	for words := strings.Fields(strings.ReplaceAll(s, "/", " / ")); len(words) > 0; {
		word := words[0]
		words = words[1:]
		if strings.EqualFold(word, "none") {
			continue
		}
		if word == "/" && sign > 0 && len(words) > 0 {
			sign = -1
			continue
		}
		dim, f, ok := parseFactor(word)
		if ok && dim == dimCount && len(words) >= 2 && words[0] == "x" {
			word = words[1]
			f.scale, ok = parseCountScale(word)
			words = words[2:]
		}
		if !ok {
			return 0, fmt.Errorf("units %q: cannot read %q: %w", s, word, ErrUnit)
		}
		if factors[dim].power != 0 {
			return 0, fmt.Errorf("units %q: %q repeats a dimension: %w", s, word, ErrUnit)
		}
		factors[dim] = factor{sign * f.power, f.scale}
	}
	return packUnits(factors), nil
}

func parseFactor(word string) (dim int, f factor, ok bool) {
	for u, name := range physicalNames {
		if word == name {
			return dimPhysical, u.factors()[dimPhysical], true
		}
	}
	name, exponent, raised := strings.Cut(strings.ToLower(word), "^")
	u, known := unitWords[name]
	if !known {
		u = unitWords[strings.TrimSuffix(name, "s")]
	}
	for dim, f := range u.factors() {
		if f.power == 0 {
			continue
		}
		if raised {
			f.power, _ = strconv.Atoi(exponent) // a failure gives a power that is refused below
		}
		return dim, f, f.power != 0 && -7 <= f.power && f.power <= 7
	}
	return 0, factor{}, false
}

func parseCountScale(word string) (scale int, ok bool) {
	if word == "10" {
		return 1, true
	}
	exponent, found := strings.CutPrefix(word, "10^")
	scale, err := strconv.Atoi(exponent)
	return scale, found && err == nil && -8 <= scale && scale <= 7
}
