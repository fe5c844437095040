package pcp

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/native"
)

// Native is the set of Go types that a metric's values may have. On every
// platform int and uint are served as 64 bits. A bool is a uint32 that is 0 or
// 1, and a byte slice is an aggregate.
type Native interface {
	~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float32 | ~float64 | ~bool | ~string | ~[]byte
}

// TypeOf returns the type as which T is served.
func TypeOf[T Native]() Type {
	switch native.Kind[T]() {
	case reflect.Int32:
		return TypeInt32
	case reflect.Uint32, reflect.Bool:
		return TypeUint32
	case reflect.Int, reflect.Int64:
		return TypeInt64
	case reflect.Uint, reflect.Uint64:
		return TypeUint64
	case reflect.Float32:
		return TypeFloat32
	case reflect.Float64:
		return TypeFloat64
	case reflect.String:
		return TypeString
	default:
		return TypeAggregate
	}
}

// A Value is an immutable value of any [Type]. The zero Value is the int32 0.
type Value struct {
	_      [0]func() // == would mislead for events and floats
	typ    Type
	bits   uint64
	text   string
	events *[]Event
}

// ValueOf returns v as a Value. It copies a byte slice.
func ValueOf[T Native](v T) Value {
	switch t := TypeOf[T](); t {
	case TypeString:
		return Value{typ: t, text: native.View(v)}
	case TypeAggregate:
		return Value{typ: t, text: strings.Clone(native.View(v))}
	default:
		return Value{typ: t, bits: native.Bits(v)}
	}
}

// As returns v as a T. It reports false unless v's type is TypeOf[T] and v is
// in T's range, which for a bool is 0 and 1.
func As[T Native](v Value) (T, bool) {
	var zero T
	if v.typ != TypeOf[T]() {
		return zero, false
	}
	if v.typ == TypeString || v.typ == TypeAggregate {
		return native.FromText[T](v.text), true
	}
	if x, fits := native.FromBits[T](v.bits); fits {
		return x, true
	}
	return zero, false
}

// EventsValue returns a Value of [TypeEvent] that holds a copy of events.
func EventsValue(events ...Event) Value { return eventsValue(TypeEvent, events) }

// HighResEventsValue is [EventsValue] for [TypeHighResEvent].
func HighResEventsValue(events ...Event) Value { return eventsValue(TypeHighResEvent, events) }

func eventsValue(t Type, events []Event) Value {
	own := slices.Clone(events)
	for i := range own {
		own[i].Params = slices.Clone(own[i].Params)
	}
	return Value{typ: t, events: &own}
}

// Type returns v's type.
func (v Value) Type() Type { return v.typ }

// Events returns the records of a value of either event type, and otherwise
// nil. The caller must not modify them.
func (v Value) Events() []Event {
	if v.events == nil {
		return nil
	}
	return *v.events
}

// Float64 converts a number of any type, and reports whether v is a number.
func (v Value) Float64() (float64, bool) {
	switch v.typ {
	case TypeInt32:
		return float64(int32(v.bits)), true
	case TypeInt64:
		return float64(int64(v.bits)), true
	case TypeUint32, TypeUint64:
		return float64(v.bits), true
	case TypeFloat32:
		return float64(math.Float32frombits(uint32(v.bits))), true
	case TypeFloat64:
		return math.Float64frombits(v.bits), true
	default:
		return 0, false
	}
}

// String returns a number in decimal, a string as it is, an aggregate in
// hexadecimal, and the count of event records.
func (v Value) String() string {
	switch v.typ {
	case TypeInt32:
		return strconv.Itoa(int(int32(v.bits)))
	case TypeInt64:
		return strconv.FormatInt(int64(v.bits), 10)
	case TypeUint32, TypeUint64:
		return strconv.FormatUint(v.bits, 10)
	case TypeFloat32:
		return fmt.Sprint(math.Float32frombits(uint32(v.bits)))
	case TypeFloat64:
		return fmt.Sprint(math.Float64frombits(v.bits))
	case TypeString:
		return v.text
	case TypeAggregate:
		return fmt.Sprintf("%x", v.text)
	default:
		return fmt.Sprintf("%d event records", len(v.Events()))
	}
}

// A Sample is the value of one instance of one metric.
type Sample struct {
	PMID     PMID
	Instance int32 // NoInstance for a metric with a single value
	Value    Value
}
