package expo

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	errNoValue      = errors.New("no value")
	errTrailingText = errors.New("the text after the value is neither a timestamp nor an exemplar")
	errNotNumber    = errors.New("the value is not a number")
	errNotInteger   = errors.New("the value does not fit the metric's integer type")
)

// Value returns the value in what follows a series on its line. It drops any
// timestamp and exemplar, and refuses other text, which may be part of the value.
func Value(rest []byte) ([]byte, error) {
	if n := len(rest); n > 0 && (rest[n-1] <= ' ' || rest[n-1] >= utf8.RuneSelf) {
		rest = Trim(rest)
	}
	value, rest := field(rest)
	if len(value) == 0 {
		return nil, errNoValue
	}
	if word, after := field(rest); len(word) > 0 && word[0] != '#' {
		if timestamp, err := Float(word); err == nil && !math.IsNaN(timestamp) && !math.IsInf(timestamp, 0) {
			rest = after
		}
	}
	if len(rest) > 0 && !exemplar.Match(rest) {
		return nil, errTrailingText
	}
	return value, nil
}

// An exemplar is "# {labels} value", with its own timestamp or not.
var exemplar = regexp.MustCompile(`^\s*#\s*\{.*\}\s*[-+.\w]+(\s+[-+.\deE]+)?$`)

// field returns the text up to white space, after any blanks.
func field(s []byte) (word, rest []byte) {
	for len(s) > 0 && isBlank(s[0]) {
		s = s[1:]
	}
	for i, c := range s {
		if c <= ' ' {
			return s[:i], s[i:]
		}
	}
	return s, nil
}

// Float parses a value. One that is too large for a float64 is an infinity.
func Float(value []byte) (float64, error) {
	f, err := strconv.ParseFloat(string(value), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		f, err = strconv.ParseFloat(respell(value), 64)
	}
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errNotNumber
	}
	return f, nil
}

var (
	// otherSpellings has the values that C and .NET print and Go does not read, in lower case.
	otherSpellings = map[string]string{"-nan": "NaN", "+nan": "NaN", "∞": "+Inf", "+∞": "+Inf", "-∞": "-Inf"}
	digitGroup     = regexp.MustCompile(`\d(_\d+)+`)
)

// respell returns Go's spelling of a value. It drops underscores between digits, as Python does.
func respell(value []byte) string {
	plain := digitGroup.ReplaceAllFunc(value, func(digits []byte) []byte { return bytes.ReplaceAll(digits, []byte("_"), nil) })
	return cmp.Or(otherSpellings[strings.ToLower(string(value))], string(plain))
}

// Integer parses a value that must be an integer of the given size, and returns its two's
// complement. It keeps all digits, and accepts whole numbers written as 5.0 or 1e+06.
func Integer(value []byte, bits int, signed bool) (uint64, error) {
	digits := plainInteger(value)
	if n, err := strconv.ParseInt(digits, 10, bits); err == nil && (signed || n >= 0) {
		return uint64(n), nil
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(digits, "+"), 10, bits); err == nil && !signed {
		return n, nil
	}
	return 0, errNotInteger
}

// plainInteger respells a number that has a point or an exponent, so that it
// has neither if it is whole.
func plainInteger(value []byte) string {
	if bytes.IndexByte(value, '_') >= 0 {
		value = []byte(respell(value))
	}
	if whole, fraction, ok := bytes.Cut(value, []byte(".")); ok && len(whole) > 0 && len(bytes.Trim(fraction, "0")) == 0 {
		return string(whole)
	}
	if bytes.ContainsAny(value, ".eE") {
		if f, err := Float(value); err == nil {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return string(value)
}
