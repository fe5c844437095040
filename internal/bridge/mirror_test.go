package bridge

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pmdatest"
)

var agent = pmda.Agent{Name: "app", Domain: 482, Timeout: 4 * time.Second}

func gauge(name string, v int64) Metric {
	return Values(Metric{Family: name}, Series[int64]{slices.Values([]int64{v}), func([]Label, int64) []Label { return nil }}, func(v int64) int64 { return v })
}

func TestUnregisterTakesTheMetrics(t *testing.T) {
	t.Parallel()
	source := NewTree("app", func(context.Context) (Reading, error) { return Reading{Metrics: []Metric{gauge("x", 1)}}, nil })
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

// The registry has begun the refresh, but Unregister comes before its first step.
func TestRefreshAfterUnregisterRegistersNothing(t *testing.T) {
	t.Parallel()
	var reg pmda.Registry
	c := pmdatest.StartHandler(t, agent, &reg).Client()
	source := NewTree("app", func(context.Context) (Reading, error) { return Reading{Metrics: []Metric{gauge("x", 1)}}, nil })
	refresh := source.Refresh
	source.Refresh = func(ctx context.Context, reg *pmda.Registry) error {
		reg.Unregister(source)
		return refresh(ctx, reg)
	}
	if err := reg.Register(source); err != nil {
		t.Fatal(err)
	}
	c.Names("app")
	if got := c.Names("app"); len(got) > 0 {
		t.Errorf("%q outlive their source", got)
	}
}

func TestLastingFailureKeepsOnlyTheLatestMetrics(t *testing.T) {
	t.Parallel()
	var reg pmda.Registry
	c := pmdatest.StartHandler(t, agent, &reg).Client()
	mr, failure := newMirror("app", &reg), errors.New("broken")
	many := make([]Metric, maxMissing)
	for i := range many {
		many[i] = gauge("m"+strconv.Itoa(i), 1)
		many[i].Singular = true
	}
	mr.update(Reading{Metrics: []Metric{gauge("oldest", 1)}}, nil)
	mr.update(Reading{Metrics: many}, failure)
	if got := c.Names("app"); len(got) != maxMissing+1 {
		t.Errorf("%d names, want all", len(got))
	}
	mr.update(Reading{Metrics: []Metric{gauge("new", 2)}}, failure)
	if got := c.Names("app"); len(got) != maxMissing+1 || slices.Contains(got, "app.oldest") || len(mr.inDoms.bySerial) != 1 {
		t.Errorf("%d names and %d instance domains, want the oldest gone", len(got), len(mr.inDoms.bySerial))
	}
}
