package features

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// variable is a storable metric. It needs no lock, as the functions of one source never overlap.
func variable[T pcp.Native](name string, value T) *pmda.Scalar[T] {
	return pmda.Func(pmda.Metric{Name: name}, func() T { return value }).OnStore(func(_ context.Context, v T) error {
		value = v
		return nil
	})
}

func TestStoreOfEveryType(t *testing.T) {
	t.Parallel()
	pmcd := lab{}.start(t, registry(t, constant("demo.fixed", 1),
		variable("demo.i32", int32(0)), variable("demo.u32", uint32(0)), variable("demo.i64", int64(0)), variable("demo.u64", uint64(0)),
		variable("demo.f32", float32(0)), variable("demo.f64", math.Pi), variable("demo.text", ""), variable("demo.bool", false)))
	for metric, value := range map[string]string{
		"demo.i32": "-2147483648", "demo.u32": "4294967295", "demo.i64": "-9223372036854775807", "demo.u64": "18446744073709551615",
		"demo.f32": "1.5", "demo.f64": "-2.25", "demo.text": "größer als", "demo.bool": "1",
	} {
		pmcd.Output(t, "pmstore", "--", metric, value)
		wantAll(t, strings.ReplaceAll(pmcd.Output(t, "pminfo", "-f", metric), `"`, ""), "value "+value+"\n")
	}
	wantAll(t, attempt(pmcd, "pmstore", "demo.fixed", "2"), "No permission")
	wantAll(t, attempt(pmcd, "pmstore", "demo.bool", "2"), "Bad input to pmstore")
}

func TestStoreIsCheckedBeforeAnyValueIsApplied(t *testing.T) {
	t.Parallel()
	levels, most := map[string]int{}, map[string]int{"a": 100, "b": 10, "c": 100}
	table := lengths("", &pmda.InDom{Name: "demo.knob"}, fixed("a", "b", "c"))
	table.Columns[0] = pmda.Col(pmda.Metric{Name: "demo.level"}, func(knob string) int { return levels[knob] }).
		CheckStore(func(_ context.Context, knob pcp.Instance, level int) error {
			if level > most[knob.Name] {
				return pcp.ErrBadStore
			}
			return nil
		}).
		OnStore(func(_ context.Context, knob pcp.Instance, level int) error {
			levels[knob.Name] = level
			return nil
		})
	pmcd := lab{}.start(t, registry(t, table))

	pmcd.Output(t, "pmstore", "demo.level", "5")
	wantAll(t, attempt(pmcd, "pmstore", "demo.level", "50"), "Bad input to pmstore")
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo.level"), "demo.level 3 5 5 5\n")
	pmcd.Output(t, "pmstore", "-i", "a,c", "demo.level", "50")
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo.level"), "demo.level 3 50 5 50\n")
}
