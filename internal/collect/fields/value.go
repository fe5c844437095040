// Package fields is the inside of struct tags. It examines a row's type once, and
// from then on reads the fields of rows at their offsets.
package fields

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/pmdago/pmda/pcp"
)

// A Path leads from the address of a struct to that of a field.
type Path struct {
	steps  []step
	offset uintptr // from the struct, or from where the last pointer among steps points
}

// A step is a place on a path at which a row may turn out to have no value.
type step struct {
	offset  uintptr
	pointer bool // it is a pointer to follow, rather than a bool that must be true
}

func (p Path) plus(offset uintptr) Path { return Path{p.steps, p.offset + offset} }

func (p Path) with(s step) []step { return append(slices.Clip(p.steps), s) }

// follow goes through any pointers of type t, and returns the type that is left.
func (p Path) follow(t reflect.Type) (Path, reflect.Type) {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		p, t = Path{steps: p.with(step{p.offset, true})}, t.Elem()
	}
	return p, t
}

// Find returns the address of the field, or nil if the row lacks it or is nil.
func (p *Path) Find(row unsafe.Pointer) unsafe.Pointer {
	for _, s := range p.steps {
		if row == nil || !s.pointer && !*(*bool)(unsafe.Add(row, s.offset)) {
			return nil
		}
		if s.pointer {
			row = *(*unsafe.Pointer)(unsafe.Add(row, s.offset))
		}
	}
	if row == nil {
		return nil
	}
	return unsafe.Add(row, p.offset)
}

// Addr returns the address of the struct that *row is, or, if indirect, points to.
func Addr[R any](row *R, indirect bool) unsafe.Pointer {
	if indirect {
		return *(*unsafe.Pointer)(unsafe.Pointer(row))
	}
	return unsafe.Pointer(row)
}

// Indirect reports whether rows of type R are pointers.
func Indirect[R any]() bool { return reflect.TypeFor[R]().Kind() == reflect.Pointer }

// A Value is a field that holds a number, a string or bytes.
type Value struct {
	Path
	Type pcp.Type

	units  pcp.Units    // those that the Go type implies
	kind   reflect.Kind // Struct stands for time.Time
	Size   uintptr      // of a number that one load gives as it is to be served, else 0
	isBool bool
}

var pcpTypes = map[reflect.Kind]pcp.Type{
	reflect.Int8: pcp.TypeInt32, reflect.Int16: pcp.TypeInt32, reflect.Int32: pcp.TypeInt32,
	reflect.Uint8: pcp.TypeUint32, reflect.Uint16: pcp.TypeUint32, reflect.Uint32: pcp.TypeUint32, reflect.Bool: pcp.TypeUint32,
	reflect.Int: pcp.TypeInt64, reflect.Int64: pcp.TypeInt64, reflect.Uint: pcp.TypeUint64, reflect.Uint64: pcp.TypeUint64,
	reflect.Float32: pcp.TypeFloat32, reflect.Float64: pcp.TypeFloat64, reflect.String: pcp.TypeString,
}

// valueOf returns the Value at the end of a path, or nil if type t is not one.
func valueOf(path Path, t reflect.Type) *Value {
	path, t = path.follow(t)
	v := &Value{Path: path, kind: t.Kind(), isBool: t.Kind() == reflect.Bool}
	switch {
	case isNullable(t):
		return valueOf(Path{path.with(step{path.offset + t.Field(1).Offset, false}), path.offset}, t.Field(0).Type)
	case t.Kind() == reflect.Struct && t.PkgPath() == "sync/atomic":
		held, _ := t.FieldByName("v")
		if held.Type == nil || strings.HasPrefix(t.Name(), "Pointer") {
			return nil
		}
		if v = valueOf(path.plus(held.Offset), held.Type); v != nil {
			v.Size, v.isBool = held.Type.Size(), t.Name() == "Bool"
		}
		return v
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()) && t.Kind() == reflect.Struct:
		v.Type, v.units = pcp.TypeFloat64, pcp.Seconds
		return v
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		v.Type = pcp.TypeAggregate
		return v
	case t == reflect.TypeFor[time.Duration]():
		v.units = pcp.Nanoseconds
	}
	var known bool
	if v.Type, known = pcpTypes[t.Kind()]; !known {
		return nil
	}
	// A 32-bit platform aligns a plain int64 too loosely for an atomic load, and its int needs widening.
	if v.IsNumber() && int(t.Size()) == t.Align() && (t.Size() == 8 || t.Kind() != reflect.Int) {
		v.Size = t.Size()
	}
	return v
}

// isNullable reports whether t is made like the Null types of database/sql, which
// this package does not import, so that agents need not link it.
func isNullable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 2 &&
		t.Field(1).Name == "Valid" && t.Field(1).Type.Kind() == reflect.Bool &&
		reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ Scan(any) error }]())
}

// IsNumber reports whether the value is read with Bits, rather than with Text.
func (v *Value) IsNumber() bool { return v.Type != pcp.TypeString && v.Type != pcp.TypeAggregate }

// Optional reports whether some rows may have no value.
func (v *Value) Optional() bool { return len(v.steps) > 0 || v.kind == reflect.Struct }

// Lacking reports whether there is no value at the address that Find gave.
func (v *Value) Lacking(at unsafe.Pointer) bool {
	return at == nil || v.kind == reflect.Struct && (*time.Time)(at).IsZero()
}

// Fixed returns the offset of a field that is in every row. The size is 0 unless it is
// also a number that one load gives.
func (v *Value) Fixed() (offset, size uintptr) {
	if v.Optional() {
		return 0, 0
	}
	return v.offset, v.Size
}

// Narrow is Bits for a number whose size is from 1 to 4. It is small enough to be inlined.
func (v *Value) Narrow(at unsafe.Pointer) uint64 {
	switch {
	case v.Size == 4:
		return uint64(atomic.LoadUint32((*uint32)(at)))
	case v.kind == reflect.Int8:
		return uint64(*(*int8)(at))
	case v.Size == 1:
		return uint64(*(*uint8)(at))
	case v.kind == reflect.Int16:
		return uint64(*(*int16)(at))
	}
	return uint64(*(*uint16)(at))
}

// Bits returns the number at the address that Find gave.
func (v *Value) Bits(at unsafe.Pointer) uint64 {
	switch {
	case v.Size == 8:
		return atomic.LoadUint64((*uint64)(at))
	case v.Size > 0:
		return v.Narrow(at)
	case v.kind == reflect.Struct:
		return math.Float64bits(float64((*time.Time)(at).UnixMicro()) / 1e6)
	case v.kind == reflect.Int:
		return uint64(*(*int)(at))
	}
	return *(*uint64)(at)
}

// Text returns the string, or a view of the bytes, at the address that Find gave.
// A slice begins as a string does.
func Text(at unsafe.Pointer) string { return *(*string)(at) }

// canLabel reports whether the value is a string, an integer or a bool.
func (v *Value) canLabel() bool { return v.Type <= pcp.TypeUint64 || v.Type == pcp.TypeString }

func (v *Value) label(name string, at unsafe.Pointer) pcp.Label {
	switch {
	case v.Type == pcp.TypeString:
		return pcp.NewLabel(name, Text(at))
	case v.isBool:
		return pcp.NewLabel(name, v.Bits(at) != 0)
	case v.Type == pcp.TypeInt32:
		return pcp.NewLabel(name, int64(int32(v.Bits(at))))
	case v.Type == pcp.TypeInt64:
		return pcp.NewLabel(name, int64(v.Bits(at)))
	default:
		return pcp.NewLabel(name, v.Bits(at))
	}
}
