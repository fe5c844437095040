package pdu

import (
	"fmt"
	"math"

	"github.com/pmdago/pmda/internal/protocol/native"
	"github.com/pmdago/pmda/pcp"
)

// numberSize returns the bytes in a number of type t, or 0 for other types.
func numberSize(t pcp.Type) int {
	switch t {
	case pcp.TypeInt32, pcp.TypeUint32, pcp.TypeFloat32:
		return 4
	case pcp.TypeInt64, pcp.TypeUint64, pcp.TypeFloat64:
		return 8
	default:
		return 0
	}
}

func bitsOf(x pcp.Value) uint64 {
	switch x.Type() {
	case pcp.TypeInt32:
		return bitsAs[int32](x)
	case pcp.TypeUint32:
		return bitsAs[uint32](x)
	case pcp.TypeInt64:
		return bitsAs[int64](x)
	case pcp.TypeFloat32:
		return bitsAs[float32](x)
	case pcp.TypeFloat64:
		return bitsAs[float64](x)
	default:
		return bitsAs[uint64](x)
	}
}

func bitsAs[T pcp.Native](x pcp.Value) uint64 {
	v, _ := pcp.As[T](x)
	return native.Bits(v)
}

// bytesOf returns the contents of a string or an aggregate.
func bytesOf(x pcp.Value) string {
	if b, ok := pcp.As[[]byte](x); ok {
		return native.View(b)
	}
	return withoutNUL(x.String())
}

// parsePayload reads a number, an aggregate, or a string that has no NUL.
func parsePayload(t pcp.Type, p []byte) (pcp.Value, error) {
	if size := numberSize(t); size != 0 && size != len(p) {
		return pcp.Value{}, fmt.Errorf("a value of type %v has %d bytes", t, len(p))
	}
	switch t {
	case pcp.TypeInt32:
		return pcp.ValueOf(int32(be.Uint32(p))), nil
	case pcp.TypeUint32:
		return pcp.ValueOf(be.Uint32(p)), nil
	case pcp.TypeFloat32:
		return pcp.ValueOf(math.Float32frombits(be.Uint32(p))), nil
	case pcp.TypeInt64:
		return pcp.ValueOf(int64(be.Uint64(p))), nil
	case pcp.TypeUint64:
		return pcp.ValueOf(be.Uint64(p)), nil
	case pcp.TypeFloat64:
		return pcp.ValueOf(math.Float64frombits(be.Uint64(p))), nil
	case pcp.TypeString:
		return pcp.ValueOf(string(p)), nil
	case pcp.TypeAggregate, pcp.TypeStaticAggregate:
		return pcp.ValueOf(p), nil
	default:
		return pcp.Value{}, fmt.Errorf("a value of %v cannot stand here", t)
	}
}
