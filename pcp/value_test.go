package pcp_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/pmdago/pmda/pcp"
)

func checkValue[T pcp.Native](t *testing.T, x T, typ pcp.Type, text string) {
	t.Helper()
	v := pcp.ValueOf(x)
	if back, ok := pcp.As[T](v); !ok || !reflect.DeepEqual(back, x) || v.Type() != typ || v.String() != text {
		t.Errorf("%T %v is the %v %v and comes back as %v, %v", x, x, v.Type(), v, back, ok)
	}
}

func TestValuesOfEveryType(t *testing.T) {
	type name string
	checkValue(t, int32(math.MinInt32), pcp.TypeInt32, "-2147483648")
	checkValue(t, uint32(math.MaxUint32), pcp.TypeUint32, "4294967295")
	checkValue(t, int64(math.MinInt64), pcp.TypeInt64, "-9223372036854775808")
	checkValue(t, uint64(math.MaxUint64), pcp.TypeUint64, "18446744073709551615")
	checkValue(t, -1, pcp.TypeInt64, "-1")
	checkValue(t, uint(1<<31), pcp.TypeUint64, "2147483648")
	checkValue(t, float32(0.1), pcp.TypeFloat32, "0.1")
	checkValue(t, math.Inf(-1), pcp.TypeFloat64, "-Inf")
	checkValue(t, true, pcp.TypeUint32, "1")
	checkValue(t, -time.Second, pcp.TypeInt64, "-1000000000")
	checkValue(t, name("é"), pcp.TypeString, "é")
	checkValue(t, []byte{0, 0xff}, pcp.TypeAggregate, "00ff")
}

func TestAsConvertsNothing(t *testing.T) {
	if _, ok := pcp.As[int64](pcp.ValueOf(int32(1))); ok {
		t.Error("an int32 passed as an int64")
	}
	if _, ok := pcp.As[string](pcp.ValueOf([]byte("a"))); ok {
		t.Error("an aggregate passed as a string")
	}
	if _, ok := pcp.As[bool](pcp.ValueOf(uint32(2))); ok {
		t.Error("2 passed as a bool")
	}
}

func TestFloat64(t *testing.T) {
	for _, v := range []pcp.Value{pcp.ValueOf(int32(-2)), pcp.ValueOf(-2), pcp.ValueOf(float32(-2)), pcp.ValueOf(-2.0)} {
		if got, ok := v.Float64(); got != -2 || !ok {
			t.Errorf("%v: got %v, %v", v.Type(), got, ok)
		}
	}
	if _, ok := pcp.ValueOf("2").Float64(); ok {
		t.Error("a string passed as a number")
	}
}

func TestValuesAreImmutable(t *testing.T) {
	data := []byte{1}
	v := pcp.ValueOf(data)
	out, _ := pcp.As[[]byte](v)
	data[0], out[0] = 2, 3
	events := []pcp.Event{{Missed: 1}}
	e := pcp.EventsValue(events...)
	events[0].Missed = 2
	if v.String() != "01" || e.Events()[0].Missed != 1 {
		t.Errorf("got %v and %v", v, e.Events())
	}
}

func TestIDsPackAndUnpack(t *testing.T) {
	if id := pcp.NewPMID(253, 0, 1); id != 0x3f400001 {
		t.Errorf("253.0.1 is %#x", uint32(id))
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		domain, cluster, item, serial := rng.IntN(pcp.MaxDomain+1), rng.IntN(pcp.MaxCluster+1), rng.IntN(pcp.MaxItem+1), rng.IntN(pcp.MaxSerial+1)
		if id := pcp.NewPMID(domain, cluster, item); id.Domain() != domain || id.Cluster() != cluster || id.Item() != item {
			t.Fatalf("%d.%d.%d became %v", domain, cluster, item, id)
		}
		if id := pcp.NewInDomID(domain, serial); id.Domain() != domain || id.Serial() != serial {
			t.Fatalf("%d.%d became %v", domain, serial, id)
		}
	}
}

func TestFirstSpaceRule(t *testing.T) {
	inst := pcp.Instance{ID: 3, Name: "ok one"}
	for name, want := range map[string]bool{"": true, "ok": true, "ok one": true, "o": false, "ok two": false, "OK": false, "ok ": false} {
		if got := (pcp.InstanceQuery{ID: pcp.NoInstance, Name: name}).Matches(inst); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
	if !(pcp.InstanceQuery{ID: 3}).Matches(inst) || (pcp.InstanceQuery{ID: 0}).Matches(inst) {
		t.Error("ids do not decide a query by id")
	}
}
