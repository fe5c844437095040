package fields

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{
		"A": "a", "HeapAlloc": "heap_alloc", "WALBytes": "wal_bytes", "NumGC": "num_gc", "CPUs": "cpus", "CPUsOnline": "cpus_online",
		"P99": "p99", "Status2xx": "status2xx", "L2Misses": "l2_misses", "Old_Style": "old_style", "DBUsers": "db_users", "low": "low",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

var leaves = []any{int8(-3), uint8(200), int16(-300), uint16(60000), int32(-7), uint32(1 << 31), -9, uint(9), int64(-1 << 40), uint64(1 << 63), float32(1.5), 2.5, "text"}

// randomValue returns a leaf, a pointer or a struct, and appends what each leaf in it should read as.
func randomValue(rng *rand.Rand, depth int, want *[]string) reflect.Value {
	switch kind := rng.IntN(4); {
	case depth == 0 || kind == 0 && depth < 4:
		values, declared := make([]reflect.Value, 1+rng.IntN(5)), []reflect.StructField(nil)
		for i := range values {
			values[i] = randomValue(rng, depth+1, want)
			declared = append(declared, reflect.StructField{Name: fmt.Sprint("F", i), Type: values[i].Type()})
		}
		v := reflect.New(reflect.StructOf(declared)).Elem()
		for i := range values {
			v.Field(i).Set(values[i])
		}
		return v
	case kind == 1:
		first := len(*want)
		held := randomValue(rng, depth+1, want)
		v := reflect.New(held.Type())
		if v.Elem().Set(held); rng.IntN(3) > 0 {
			return v
		}
		clear((*want)[first:])
		return reflect.Zero(v.Type())
	default:
		leaf := leaves[rng.IntN(len(leaves))]
		*want = append(*want, fmt.Sprint(leaf))
		return reflect.ValueOf(leaf)
	}
}

func TestOffsetsAgreeWithReflection(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var want, got []string
		row := randomValue(rng, 0, &want)
		layout, err := Parse(row.Type(), "t", nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range layout.Metrics {
			switch v, at := m.Value, m.Value.Find(row.Addr().UnsafePointer()); {
			case at == nil:
				got = append(got, "")
			case v.Type == pcp.TypeFloat32:
				got = append(got, fmt.Sprint(math.Float32frombits(uint32(v.Bits(at)))))
			case v.Type == pcp.TypeFloat64:
				got = append(got, fmt.Sprint(math.Float64frombits(v.Bits(at))))
			default:
				got = append(got, v.label("l", at).Text())
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got %q, want %q", row.Type(), got, want)
		}
	}
}

func TestTagsThatAreNotQuoted(t *testing.T) {
	for _, tags := range []reflect.StructTag{`pcp:n`, `pcp:"n" help: "x"`, `json:n pcp:"n"`} {
		if _, err := parseTag(tags); err == nil {
			t.Errorf("%s: no error", tags)
		}
	}
	if _, err := parseTag(`help:"as pcp: says"`); err != nil {
		t.Error(err)
	}
}

func FuzzTag(f *testing.F) {
	f.Add(`pcp:"a.b, counter ,KiB/s,id=1.2" help:"x"`)
	f.Add(`pcp:",instance,key=k"`)
	f.Fuzz(func(t *testing.T, tags string) {
		if tag, err := parseTag(reflect.StructTag(tags)); err == nil && tag.Sem != 0 && !tag.given[optionSem] {
			t.Errorf("%q gives semantics that it does not name", tags)
		}
	})
}
