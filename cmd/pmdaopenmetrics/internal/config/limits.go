package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Limits are what the command line sets for all sources, and a file for one.
type Limits struct {
	Timeout   Duration // for a whole scrape
	MaxAge    Duration // of the values that are served
	MaxSize   Size     // of a document, after decompression
	MaxSeries Count    // in a document, after filtering
}

// DefaultLimits returns the limits that apply where nobody has set others.
func DefaultLimits() Limits {
	return Limits{Timeout: Duration(2 * time.Second), MaxAge: Duration(time.Second), MaxSize: 64 << 20, MaxSeries: 500_000}
}

// ErrZeroTimeout reports a timeout that no scrape could meet.
var ErrZeroTimeout = errors.New("the timeout must be more than 0")

// A Duration is a flag.Value that is written in seconds or with a unit.
type Duration time.Duration

// Set reads "2", "0.5" or "500ms".
func (d *Duration) Set(s string) error {
	s = strings.ReplaceAll(s, " ", "")
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	parsed, err := time.ParseDuration(s)
	if err != nil || parsed < 0 {
		return errors.New("want seconds, or a time with a unit such as 500ms")
	}
	*d = Duration(parsed)
	return nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// A Size is a flag.Value that counts bytes.
type Size int

var sizeUnits = map[string]int{
	"": 1, "b": 1,
	"k": 1 << 10, "kb": 1 << 10, "kib": 1 << 10,
	"m": 1 << 20, "mb": 1 << 20, "mib": 1 << 20,
	"g": 1 << 30, "gb": 1 << 30, "gib": 1 << 30,
}

// Set reads "4096", "512k" or "64 MiB". All units are powers of 1024.
func (z *Size) Set(s string) error {
	s = strings.ToLower(s)
	number := strings.TrimRight(s, "bgikm")
	unit := sizeUnits[s[len(number):]]
	n, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || unit == 0 || n < 1 || n > 1<<30/unit {
		return errors.New("want a whole number of bytes, KiB or MiB, from 1 byte to 1GiB")
	}
	*z = Size(n * unit)
	return nil
}

func (z Size) String() string {
	switch {
	case z%(1<<20) == 0:
		return strconv.Itoa(int(z>>20)) + "MiB"
	case z%(1<<10) == 0:
		return strconv.Itoa(int(z>>10)) + "KiB"
	}
	return strconv.Itoa(int(z)) + "B"
}

// A Count is a flag.Value for a positive number.
type Count int

// Set reads decimal digits.
func (c *Count) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > math.MaxInt32 {
		return errors.New("want a positive whole number, in digits alone")
	}
	*c = Count(n)
	return nil
}

func (c Count) String() string { return strconv.Itoa(int(c)) }
