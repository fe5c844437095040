package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

var agent = pmda.Agent{Name: "app", Domain: 482, Timeout: 30 * time.Second}

func gauge(w *Writer, d Desc) error {
	d.Type = pcp.TypeInt64
	w.Sample(w.Metric(&d), nil, 1)
	return w.Refused
}

func oneGauge() *pmda.Tree {
	return Gather("app", func(_ context.Context, w *Writer) error { return gauge(w, Desc{Family: "x"}) })
}

func TestUnregisterTakesTheMetrics(t *testing.T) {
	t.Parallel()
	source := oneGauge()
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
	source := oneGauge()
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
	set := NewSet("app", quota.Amount{})
	mr := NewMirror(set, &reg, nil)
	write := func(end func(*Writer), descs ...Desc) {
		w := set.Snapshot()
		var err error
		for _, d := range descs {
			err = errors.Join(err, gauge(w, d))
		}
		if end(w); err != nil {
			t.Fatal(err)
		}
		mr.Sync()
	}
	many := make([]Desc, maxMissing)
	for i := range many {
		many[i].Family = "m" + strconv.Itoa(i)
	}
	write((*Writer).Commit, Desc{Family: "oldest", Instances: true})
	write((*Writer).CommitPart, many...)
	write((*Writer).Abort, Desc{Family: "aborted"})
	if got := c.Names("app"); len(got) != maxMissing+1 {
		t.Errorf("%d names, want all", len(got))
	}
	write((*Writer).CommitPart, Desc{Family: "new", Instances: true})
	if got := c.Names("app"); len(got) != maxMissing+1 || slices.Contains(got, "app.oldest") || len(mr.inDoms.bySerial) != 1 {
		t.Errorf("%d names and %d instance domains, want the oldest gone", len(got), len(mr.inDoms.bySerial))
	}
}
