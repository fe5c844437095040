package shape

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

// A history holds the descriptors that have been served.
type history map[string]pcp.Desc

func (h history) served(name string) (pcp.Desc, bool) {
	d, ok := h[name]
	return d, ok
}

func (h history) add(name string, s Shape) history {
	d := pcp.Desc{Type: s.Type, Sem: s.Sem, Units: s.Units, InDom: pcp.NullInDom}
	if s.Instances {
		d.InDom = pcp.NewInDomID(1, len(h))
	}
	h[name] = d
	return h
}

func TestPlace(t *testing.T) {
	t.Parallel()
	plain := Shape{pcp.TypeFloat64, pcp.Instant, 0, false}
	labelled := Shape{pcp.TypeFloat64, pcp.Instant, 0, true}
	for name, tc := range map[string]struct {
		was, now   Shape
		target     string
		keepsPlain bool
	}{
		"no change":      {plain, plain, "x", false},
		"loses labels":   {labelled, plain, "x", false},
		"narrower type":  {plain, Shape{pcp.TypeUint32, pcp.Instant, 0, false}, "x", false},
		"gains labels":   {plain, labelled, "x_shape_4fc5b0ef", true},
		"wider type":     {plain, Shape{pcp.TypeInt64, pcp.Instant, 0, false}, "x_shape_d0e10f7f", false},
		"other units":    {plain, Shape{pcp.TypeFloat64, pcp.Instant, pcp.Bytes, false}, "x_shape_e2508b09", false},
		"counter, grown": {plain, Shape{pcp.TypeFloat64, pcp.Counter, 0, true}, "x_shape_395062a9", false},
	} {
		h := history{}.add("x", tc.was)
		plan := Place(h.served, "x", tc.now)
		want := Target{tc.target, tc.now, pcp.NullInDom}
		if tc.target == "x" {
			want = Target{"x", tc.was, h["x"].InDom}
		}
		if plan.Target != want || (plan.Plain != nil) != tc.keepsPlain || (plan.Change == nil) != (tc.target == "x") {
			t.Errorf("%s: the plan is %+v, want %+v", name, plan, want)
		}
	}
	const want = "x was float64 instant without instances and is now float64 instant with instances, so it is served as x_shape_4fc5b0ef"
	if got := Place(history{}.add("x", plain).served, "x", labelled).Change.String(); got != want {
		t.Errorf("the change reads %q", got)
	}
}

// Names here include second names, as when a program has a metric of such a name.
func TestNoPlanChangesADescriptor(t *testing.T) {
	t.Parallel()
	random, h, names := rand.New(rand.NewPCG(1, 2)), history{}, []string{"x"}
	for range 2000 {
		offered := Shape{pcp.Type(random.IntN(7)), pcp.Instant + pcp.Sem(random.IntN(2)), 0, random.IntN(2) == 0}
		plan := Place(h.served, names[random.IntN(min(len(names), 20))], offered)
		if !plan.Shape.holdsValuesOf(offered) || offered.Instances && !plan.Shape.Instances {
			t.Fatalf("%v does not fit %+v", offered, plan)
		}
		if old, known := h[plan.Name]; !known {
			h.add(plan.Name, plan.Shape)
			names = append(names, plan.Name)
		} else if Of(old) != plan.Shape || old.InDom != plan.InDom {
			t.Fatalf("%+v changes %+v", plan, old)
		}
	}
}

func TestConvert(t *testing.T) {
	t.Parallel()
	for _, tc := range [][2]pcp.Value{
		{pcp.ValueOf(int32(math.MinInt32)), pcp.ValueOf(int64(math.MinInt32))},
		{pcp.ValueOf(uint32(math.MaxUint32)), pcp.ValueOf(uint64(math.MaxUint32))},
		{pcp.ValueOf(uint32(math.MaxUint32)), pcp.ValueOf(float64(math.MaxUint32))},
		{pcp.ValueOf(float32(0.1)), pcp.ValueOf(float64(float32(0.1)))},
		{pcp.ValueOf("text"), pcp.ValueOf("text")},
	} {
		if got := Convert(tc[0], tc[1].Type()); got.Type() != tc[1].Type() || got.String() != tc[1].String() {
			t.Errorf("%v became the %v %v, want %v", tc[0], got.Type(), got, tc[1])
		}
	}
}
