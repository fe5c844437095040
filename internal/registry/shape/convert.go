package shape

import "github.com/pmdago/pmda/pcp"

// widens reports whether every value of type from is also one of type to.
func widens(from, to pcp.Type) bool {
	switch from {
	case to:
		return true
	case pcp.TypeInt32:
		return to == pcp.TypeInt64 || to == pcp.TypeFloat64
	case pcp.TypeUint32:
		return to == pcp.TypeInt64 || to == pcp.TypeUint64 || to == pcp.TypeFloat64
	case pcp.TypeFloat32:
		return to == pcp.TypeFloat64
	default:
		return false
	}
}

// Convert returns v as a value of the type that its [Target] has. A value that
// would lose something on the way is returned as it is.
func Convert(v pcp.Value, to pcp.Type) pcp.Value {
	if v.Type() == to || !widens(v.Type(), to) {
		return v
	}
	f, _ := v.Float64() // exact, as v has 32 bits
	switch to {
	case pcp.TypeInt64:
		return pcp.ValueOf(int64(f))
	case pcp.TypeUint64:
		return pcp.ValueOf(uint64(f))
	default:
		return pcp.ValueOf(f)
	}
}
