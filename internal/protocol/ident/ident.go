// Package ident holds PCP's rule for the names of metrics and labels.
package ident

import (
	"iter"
	"strings"
)

// Valid reports whether s is an ASCII letter followed by letters, digits and
// underscores: a label's name, or one component of a metric's.
func Valid(s string) bool {
	for i := range len(s) {
		c := s[i]
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
}

// ValidPath reports whether s is valid components joined by dots.
func ValidPath(s string) bool {
	for component := range strings.SplitSeq(s, ".") {
		if !Valid(component) {
			return false
		}
	}
	return true
}

// Within reports whether name is prefix or lies below it. Everything lies
// below the empty prefix.
func Within(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && (prefix == "" || rest == "" || rest[0] == '.')
}

// ValidDynamicPath is ValidPath for the part of a name that only an agent ever
// parses, whose components may also begin with a digit or an underscore.
func ValidDynamicPath(s string) bool {
	for component := range strings.SplitSeq(s, ".") {
		if component == "" || !Valid("a"+component) {
			return false
		}
	}
	return true
}

// Parents yields the names above name, nearest first.
func Parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			dot := strings.LastIndexByte(name, '.')
			if dot < 0 {
				return
			}
			if name = name[:dot]; !yield(name) {
				return
			}
		}
	}
}
