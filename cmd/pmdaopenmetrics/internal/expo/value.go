package expo

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/text"
)

var (
	errNoValue    = errors.New("no value")
	errNotNumber  = errors.New("the value is not a number")
	errNotInteger = errors.New("the value does not fit the metric's integer type")
)

// Value returns the value in what follows a series on its line. It drops any
// timestamp and exemplar.
func Value(rest []byte) ([]byte, error) {
	for len(rest) > 0 && isBlank(rest[0]) {
		rest = rest[1:]
	}
	for i, c := range rest {
		if c <= ' ' {
			rest = rest[:i]
			break
		}
	}
	if n := len(rest); n > 0 && rest[n-1] >= 0x80 {
		rest = text.Trim(rest)
	}
	if len(rest) == 0 {
		return nil, errNoValue
	}
	return rest, nil
}

// Float parses a value. One that is too large for a float64 is an infinity.
func Float(value []byte) (float64, error) {
	if f, ok := shortDecimal(value); ok {
		return f, nil
	}
	f, err := strconv.ParseFloat(string(value), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errNotNumber
	}
	return f, nil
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
	n, err := strconv.ParseUint(plainInteger(bytes.TrimPrefix(value, []byte("+"))), 10, bits)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

// plainInteger respells a number that has a point or an exponent, so that it
// has neither if it is whole.
func plainInteger(value []byte) string {
	if whole, ok := bytes.CutSuffix(value, []byte(".0")); ok && !bytes.ContainsAny(whole, ".eE") {
		return string(whole)
	}
	if bytes.ContainsAny(value, ".eE") {
		if f, err := Float(value); err == nil {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return string(value)
}
