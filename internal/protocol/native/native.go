// Package native reinterprets Go values as the bits and bytes that PCP carries.
// It exists because generic code cannot convert a type parameter whose type
// set mixes numbers with strings, and reflection is too slow for a fetch.
package native

import (
	"math/bits"
	"reflect"
	"unsafe"
)

// Value is the set of types handled here; pcp.Native is the same set.
type Value interface {
	~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float32 | ~float64 | ~bool | ~string | ~[]byte
}

// Kind returns T's underlying kind.
func Kind[T Value]() reflect.Kind { return reflect.TypeFor[T]().Kind() }

// Bits returns the representation of a number or bool, or 0 for other types.
// An int fills all 64 bits on every platform.
func Bits[T Value](v T) uint64 {
	p := unsafe.Pointer(&v)
	if bits.UintSize == 32 && Kind[T]() == reflect.Int {
		return uint64(*(*int)(p))
	}
	switch unsafe.Sizeof(v) {
	case 1:
		return uint64(*(*uint8)(p))
	case 4:
		return uint64(*(*uint32)(p))
	case 8:
		return *(*uint64)(p)
	}
	return 0
}

// FromBits undoes Bits for a number or bool, and reports whether b fits in T.
func FromBits[T Value](b uint64) (v T, fits bool) {
	p := unsafe.Pointer(&v)
	switch Kind[T]() {
	case reflect.String, reflect.Slice:
		return v, false
	case reflect.Bool:
		*(*bool)(p) = b != 0
	default:
		if unsafe.Sizeof(v) == 4 {
			*(*uint32)(p) = uint32(b)
		} else {
			*(*uint64)(p) = b
		}
	}
	return v, Bits(v) == b
}

// View returns the bytes of a string or byte slice without copying them, so
// the result must not outlive a change to a slice. Other types give "".
func View[T Value](v T) string {
	p := unsafe.Pointer(&v)
	switch Kind[T]() {
	case reflect.String:
		return *(*string)(p)
	case reflect.Slice:
		b := *(*[]byte)(p)
		return unsafe.String(unsafe.SliceData(b), len(b))
	default:
		return ""
	}
}

// FromText returns s as a string or a fresh byte slice. Other types give zero.
func FromText[T Value](s string) (v T) {
	p := unsafe.Pointer(&v)
	switch Kind[T]() {
	case reflect.String:
		*(*string)(p) = s
	case reflect.Slice:
		*(*[]byte)(p) = []byte(s)
	default:
	}
	return v
}
