package otel

import (
	"strings"

	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/pcp"
)

// units reads a UCUM unit such as "By/s" or "{request}". With counts, a plain
// number is a count.
func units(unit string, counts bool) pcp.Units {
	if amount, per, isRate := cutRate(unit); isRate {
		if _, _, again := cutRate(per); again {
			return 0
		}
		return promname.Rate(units(amount, true), units(per, false))
	}
	symbol, _, annotated := strings.Cut(unit, "{")
	if symbol == "" && annotated || counts && (unit == "" || unit == "1") {
		return pcp.Count
	}
	if u, known := promname.UnitsOfSymbol(symbol); known {
		return u
	}
	u, _ := promname.UnitsOfWord(symbol) // "seconds" is no UCUM, but is often written
	return u
}

// cutRate cuts unit at the first slash that is outside braces.
func cutRate(unit string) (amount, per string, found bool) {
	annotation := false
	for i := range len(unit) {
		switch c := unit[i]; {
		case c == '{' || c == '}':
			annotation = c == '{'
		case c == '/' && !annotation:
			return unit[:i], unit[i+1:], true
		}
	}
	return unit, "", false
}
