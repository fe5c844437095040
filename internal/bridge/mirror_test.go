package bridge

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pmdatest"
)

var agent = pmda.Agent{Name: "app", Domain: 482, Timeout: 4 * time.Second}

func gauge(name string, v int64) Metric {
	return Values(Metric{Family: name}, Series[int64]{[]int64{v}, func([]Label, int64) []Label { return nil }}, func(v int64) int64 { return v })
}

func TestUnregisterTakesTheMetrics(t *testing.T) {
	t.Parallel()
	source := NewTree("app", func(context.Context) ([]Metric, error) { return []Metric{gauge("x", 1)}, nil })
	var reg pmda.Registry
	c := pmdatest.StartHandler(t, agent, &reg).Client()
	for range 2 {
		if err := reg.Register(source); err != nil {
			t.Fatal(err)
		}
		if got := c.Names("app"); !slices.Equal(got, []string{"app.x"}) {
			t.Errorf("names are %q", got)
		}
		reg.Unregister(source)
		if got := c.Names("app"); len(got) > 0 {
			t.Errorf("%q outlive their source", got)
		}
	}
}

func TestLastingFaultDoesNotHoardMetrics(t *testing.T) {
	t.Parallel()
	var reg pmda.Registry
	c := pmdatest.StartHandler(t, agent, &reg).Client()
	mr, start, fault := newMirror("app", &reg), time.Now(), errors.New("broken")
	mr.update([]Metric{gauge("gone", 1), gauge("kept", 2)}, nil, start)

	mr.update([]Metric{gauge("kept", 2)}, fault, start.Add(patience-time.Second))
	if got := c.Names("app"); len(got) != 2 {
		t.Errorf("names are %q, want both", got)
	}
	mr.update([]Metric{gauge("kept", 2)}, fault, start.Add(patience))
	if got := c.Names("app"); !slices.Equal(got, []string{"app.kept"}) || len(mr.entries) != 1 || len(mr.inDoms) != 1 {
		t.Errorf("names are %q, with %d entries and %d instance domains; want one of each", got, len(mr.entries), len(mr.inDoms))
	}
}
