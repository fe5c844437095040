package expo

import (
	"bytes"
	"errors"
	"math"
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
	value, rest := field(rest)
	if len(rest) > 1 || len(rest) == 1 && rest[0] != '\n' {
		if rest = Trim(rest); len(rest) > 0 && !isTimestampOrExemplar(rest) {
			return nil, errTrailingText
		}
	}
	if n := len(value); n > 0 && (value[0]|value[n-1]) >= utf8.RuneSelf {
		value = Trim(value)
	}
	if len(value) == 0 {
		return nil, errNoValue
	}
	return value, nil
}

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

// isTimestampOrExemplar reports whether s is a timestamp, an exemplar, or one
// after the other. An exemplar is "# {labels} value", with its own timestamp or not.
func isTimestampOrExemplar(s []byte) bool {
	if s = skipTimestamp(s); len(s) == 0 {
		return true
	}
	s, hash := bytes.CutPrefix(s, []byte("#"))
	if s = bytes.TrimLeft(s, " \t"); !hash || !bytes.HasPrefix(s, []byte("{")) {
		return false
	}
	_, s, err := Cut(s)
	if err != nil {
		return false
	}
	value, s := field(s)
	_, err = Float(value)
	return err == nil && len(skipTimestamp(s)) == 0
}

// skipTimestamp drops any timestamp at the start of s, and the blanks around it.
func skipTimestamp(s []byte) []byte {
	if word, rest := field(s); len(word) > 0 && word[0] != '#' {
		if f, err := Float(word); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			s = rest
		}
	}
	return bytes.TrimLeft(s, " \t")
}

// Float parses a value. One that is too large for a float64 is an infinity.
func Float(value []byte) (float64, error) {
	if f, ok := shortDecimal(value); ok {
		return f, nil
	}
	f, err := strconv.ParseFloat(string(value), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		f, err = strconv.ParseFloat(respell(value), 64)
	}
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errNotNumber
	}
	return f, nil
}

// otherSpellings has the values that C and .NET print and Go does not read, in lower case.
var otherSpellings = map[string]string{"-nan": "NaN", "+nan": "NaN", "∞": "+Inf", "+∞": "+Inf", "-∞": "-Inf"}

// respell returns Go's spelling of a value. It drops underscores between digits,
// as Python does.
func respell(value []byte) string {
	if spelling, ok := otherSpellings[string(bytes.ToLower(value))]; ok {
		return spelling
	}
	isDigit := func(i int) bool { return 0 <= i && i < len(value) && value[i]-'0' <= 9 }
	plain := make([]byte, 0, len(value))
	for i, c := range value {
		if c != '_' || !isDigit(i-1) || !isDigit(i+1) {
			plain = append(plain, c)
		}
	}
	return string(plain)
}

// shortDecimal parses digits with at most one point. With up to 15 digits both
// operands of its division are exact, so the result is correctly rounded.
func shortDecimal(value []byte) (float64, bool) {
	if len(value) == 0 || len(value) > 15 {
		return 0, false
	}
	var digits int64
	decimals := 0
	for i, c := range value {
		switch {
		case c-'0' <= 9:
			digits = digits*10 + int64(c-'0')
		case c == '.' && decimals == 0 && i < len(value)-1:
			decimals = len(value) - 1 - i
		default:
			return 0, false
		}
	}
	if decimals == 0 {
		return float64(digits), true
	}
	return float64(digits) / math.Pow10(decimals), true
}

// Int parses a value that must be a signed integer of the given size. It keeps
// all digits, and accepts whole numbers written as 5.0 or 1e+06.
func Int(value []byte, bits int) (int64, error) {
	n, err := strconv.ParseInt(plainInteger(value), 10, bits)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

// Uint is Int for unsigned integers.
func Uint(value []byte, bits int) (uint64, error) {
	digits, negative := strings.CutPrefix(plainInteger(bytes.TrimPrefix(value, []byte("+"))), "-")
	n, err := strconv.ParseUint(digits, 10, bits)
	if err != nil || negative && n != 0 {
		return 0, errNotInteger
	}
	return n, nil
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
