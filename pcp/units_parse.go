package pcp

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
)

// unitWords maps each lower-case spelling, less any plural s, to its unit.
var unitWords = sync.OnceValue(func() map[string]Units {
	words := map[string]Units{
		"count": Count, "b": Bytes,
		"nanosecond": Nanoseconds, "nsec": Nanoseconds, "ns": Nanoseconds,
		"microsecond": Microseconds, "usec": Microseconds, "us": Microseconds,
		"millisecond": Milliseconds, "msec": Milliseconds, "ms": Milliseconds,
		"second": Seconds, "s": Seconds, "minute": Minutes, "hr": Hours, "h": Hours,
	}
	for scale := range 16 {
		size, span := Bytes|Units(scale)<<16, Nanoseconds|Units(scale)<<12
		words["space-"+strconv.Itoa(scale)], words[strings.ToLower(size.String())] = size, size
		words["time-"+strconv.Itoa(scale)], words[span.String()] = span, span
	}
	for i, prefix := range strings.Fields("kilo mega giga tera peta exa zetta yotta") {
		u := Bytes | Units(i+1)<<16
		initial := prefix[:1]
		for _, word := range []string{prefix + "byte", prefix[:2] + "bibyte", initial + "ibyte", initial + "b", initial + "ib"} {
			words[word] = u
		}
	}
	return words
})

// ParseUnits reads units as [Units.String] writes them, such as "Kbyte / sec",
// "count x 10^3" or "power (W)", in all the other spellings that PCP accepts, and
// in common ones such as "KiB/s" or "°C". "none" and the empty string are a plain
// number. Errors wrap [ErrUnit].
//
// Units cannot hold a numeric factor, so it is dropped: "4 Kbyte" is [KiB]. A
// dimension on both sides of the slash is in bytes, seconds or plain counts if
// any of it is left, as in PCP.
func ParseUnits(s string) (Units, error) {
	refuse := func(format, word string) (Units, error) {
		return 0, fmt.Errorf("units %q: "+format+": %w", s, word, ErrUnit)
	}
	var sides [2][dimensions]factor
	var spelled [dimensions]string
	above, below, _ := strings.Cut(s, "/")
	for side, text := range [...]string{above, below} {
		for words := strings.Fields(text); len(words) > 0; {
			if words[0] = withoutNumbers(words[0]); words[0] == "" || strings.EqualFold(words[0], "none") {
				words = words[1:]
				continue
			}
			dim, f, taken, ok := parseFactor(words)
			switch word := words[taken-1]; {
			case !ok:
				return refuse("cannot read %q", word)
			case sides[side][dim].power != 0, dim == dimPhysical && spelled[dim] != "":
				return refuse("%q repeats a dimension", word)
			default:
				sides[side][dim], spelled[dim], words = f, word, words[taken:]
			}
		}
	}
	var quotient [dimensions]factor
	for dim := range quotient {
		f := divide(dim, sides[0][dim], sides[1][dim])
		if quotient[dim] = f; f.power < -8 || f.power > 7 {
			return refuse("the power of %q is outside -8 to 7", spelled[dim])
		}
	}
	return packUnits(quotient), nil
}

func divide(dim int, a, b factor) factor {
	switch {
	case b.power == 0:
		return a
	case a.power == 0:
		return factor{-b.power, b.scale}
	case dim == dimTime:
		return factor{a.power - b.power, Seconds.factors()[dimTime].scale}
	}
	return factor{a.power - b.power, 0}
}

// withoutNumbers drops the numeric factors at the start of a word such as "4Kbyte".
func withoutNumbers(word string) string {
	const maxNumber = 32 // bounds the work for a long word
	for end := maxNumber; end > 0 && word != "" && strings.IndexByte("-.0123456789", word[0]) >= 0; end-- {
		number := word[:min(end, len(word))]
		_, notFloat := strconv.ParseFloat(number, 64)
		if _, notInt := strconv.ParseInt(number, 0, 64); notFloat == nil || notInt == nil {
			word, end = word[len(number):], maxNumber+1
		}
	}
	return word
}

// parseFactor reads the first of words, and any that belong with it. If it
// fails, the last word taken is at fault.
func parseFactor(words []string) (dim int, f factor, taken int, ok bool) {
	for _, p := range physicalUnits {
		switch f := p.units.factors()[dimPhysical]; {
		case words[0] == p.symbol:
			return dimPhysical, f, 1, true
		case len(words) > 1 && strings.EqualFold(words[0]+" "+words[1], p.name):
			return dimPhysical, f, 2, true
		}
	}
	name, exponent, raised := strings.Cut(strings.ToLower(words[0]), "^")
	u, known := unitWords()[name]
	if !known {
		u, known = unitWords()[strings.TrimSuffix(name, "s")]
	}
	if !known {
		return 0, f, 1, false
	}
	for u.factors()[dim].power == 0 {
		dim++
	}
	if f, ok = u.factors()[dim], true; raised {
		f.power, ok = parsePower(exponent)
	}
	if ok && dim == dimCount && len(words) > 2 && strings.EqualFold(words[1], "x") {
		f, ok = scaleCount(f, words[2])
		return dim, f, 3, ok
	}
	return dim, f, 1, ok
}

func parsePower(exponent string) (int, bool) {
	power, err := strconv.ParseInt(exponent, 10, 5)
	return int(power), err == nil
}

// scaleCount applies "10", "10^3" or "10^3^2" to a count. The last has the scale
// 3, and squares the whole count.
func scaleCount(f factor, word string) (_ factor, ok bool) {
	if f.scale = 1; word == "10" {
		return f, true
	}
	exponents, found := strings.CutPrefix(word, "10^")
	scale, power, raised := strings.Cut(exponents, "^")
	if f.scale, ok = parsePower(scale); !found || !ok || f.scale < -8 || f.scale > 7 {
		return f, false
	}
	if raised {
		f.power, ok = parsePower(power)
	}
	return f, ok
}
