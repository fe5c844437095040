package store

import (
	"errors"
	"math"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/pcp"
)

// maxText limits the labels of a series, and a value of type string. PCP cannot hold more labels.
const maxText = 64 << 10

var (
	errLongLabels = errors.New("the labels are longer than 64KiB")
	errLongValue  = errors.New("the value is longer than 64KiB")
)

// A Sample is the latest value of one instance. Its metric's type says which method reads it.
type Sample struct {
	Instance string // without an id in front

	bits   uint64
	text   string
	series string
	seen   generation // when a line last named it
	valued generation // when that line also had a good value
}

// Float64 returns the value of a metric of that type.
func (s *Sample) Float64() float64 { return math.Float64frombits(s.bits) }

// Float32 returns the value of a metric of that type.
func (s *Sample) Float32() float32 { return float32(s.Float64()) }

// Int64 returns the value of a metric of that type.
func (s *Sample) Int64() int64 { return int64(s.bits) }

// Int32 returns the value of a metric of that type.
func (s *Sample) Int32() int32 { return int32(s.bits) }

// Uint64 returns the value of a metric of that type.
func (s *Sample) Uint64() uint64 { return s.bits }

// Uint32 returns the value of a metric of that type.
func (s *Sample) Uint32() uint32 { return uint32(s.bits) }

// Text returns the value of a metric of type string.
func (s *Sample) Text() string { return s.text }

// set takes the value from what follows the series on a line. On error it changes nothing.
func (s *Sample) set(typ pcp.Type, rest []byte) error {
	value, err := expo.Value(rest)
	if err != nil {
		return err
	}
	var bits uint64
	switch typ {
	case pcp.TypeInt32, pcp.TypeInt64:
		var n int64
		n, err = expo.Int(value, sizeOf(typ))
		bits = uint64(n)
	case pcp.TypeUint32, pcp.TypeUint64:
		bits, err = expo.Uint(value, sizeOf(typ))
	case pcp.TypeString:
		if len(value) > maxText {
			return errLongValue
		}
		if s.text != string(value) {
			s.text = expo.UTF8(string(value))
		}
	default:
		var f float64
		f, err = expo.Float(value)
		bits = math.Float64bits(f)
	}
	if err == nil {
		s.bits = bits
	}
	return err
}

func sizeOf(typ pcp.Type) int {
	if typ == pcp.TypeInt32 || typ == pcp.TypeUint32 {
		return 32
	}
	return 64
}
