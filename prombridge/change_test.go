package prombridge_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/prombridge"
)

func TestSeriesAndFamiliesComeAndGo(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	promauto.With(prom).NewGauge(prometheus.GaugeOpts{Name: "up"}).Set(1)
	depth := promauto.With(prom).NewGaugeVec(prometheus.GaugeOpts{Name: "depth"}, []string{"q"})
	_, c := serve(t, prom)
	wantNames(t, c, "app.up")

	depth.WithLabelValues("a").Set(1)
	depth.WithLabelValues("b").Set(2)
	wantNames(t, c, "app.depth", "app.up")
	wantValues(t, c, "app.depth", values{"q:a": 1, "q:b": 2})

	depth.DeleteLabelValues("a")
	wantValues(t, c, "app.depth", values{"q:b": 2})
	desc, b := c.Desc("app.depth"), c.Instances("app.depth")[0]

	depth.Reset()
	if err := c.FetchError("app.depth"); err != nil {
		t.Errorf("the fetch that finds the family gone gives %v, want no values", err)
	}
	wantNames(t, c, "app.up")

	depth.WithLabelValues("b").Set(3)
	wantValues(t, c, "app.depth", values{"q:b": 3})
	if d, inst := c.Desc("app.depth"), c.Instances("app.depth")[0]; d != desc || inst != b {
		t.Errorf("came back as %v with %v, was %v with %v", d, inst, desc, b)
	}
}

// A flaky collector has one gauge, or else fails.
type flaky struct {
	desc   *prometheus.Desc
	broken *atomic.Bool
}

func (f flaky) Describe(ch chan<- *prometheus.Desc) { ch <- f.desc }

func (f flaky) Collect(ch chan<- prometheus.Metric) {
	if f.broken.Load() {
		ch <- prometheus.NewInvalidMetric(f.desc, errors.New("database is down"))
	} else {
		ch <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, 9)
	}
}

func TestPartialErrorCostsOnlyWhatFailed(t *testing.T) {
	t.Parallel()
	prom, broken := prometheus.NewRegistry(), new(atomic.Bool)
	prom.MustRegister(flaky{prometheus.NewDesc("rows", "rows", nil, nil), broken})
	up := promauto.With(prom).NewGauge(prometheus.GaugeOpts{Name: "up"})
	srv, c := serve(t, prom)
	wantValue(t, c, "app.rows", 9)

	broken.Store(true)
	up.Set(2)
	wantValue(t, c, "app.up", 2)
	if err := c.FetchError("app.rows"); !errors.Is(err, pcp.ErrAgain) {
		t.Errorf("the failed metric gives %v, want ErrAgain", err)
	}
	wantNames(t, c, "app.rows", "app.up")
	wantLog(t, srv, "database is down")

	broken.Store(false)
	wantValue(t, c, "app.rows", 9)
}

func TestTotalFailureServesNothingStale(t *testing.T) {
	t.Parallel()
	g := new(script).set(nil, gauge("x", value(1)))
	srv, c := serve(t, g)
	wantValue(t, c, "app.x", 1)
	g.set(errors.New("all is lost"))
	if err := c.FetchError("app.x"); !errors.Is(err, pcp.ErrGeneric) {
		t.Errorf("the fetch gives %v", err)
	}
	wantLog(t, srv, "all is lost")
	g.set(nil, gauge("x", value(2)))
	wantValue(t, c, "app.x", 2)
}

func TestMalformedFamiliesAreLogged(t *testing.T) {
	t.Parallel()
	srv, c := serve(t, new(script).set(nil,
		nil, gauge("none"), family("future", 99, value(1)), gauge("holes", nil, &dto.Metric{}, value(2, "a", "b")),
		gauge("twice", value(3)), gauge("twice", value(4)), gauge("same", value(5, "a", "b"), value(6, "a", "b"))))
	wantNames(t, c, "app.holes", "app.same", "app.twice")
	wantValues(t, c, "app.holes", values{"a:b": 2})
	wantValues(t, c, "app.same", values{"a:b": 5})
	wantValue(t, c, "app.twice", 3)
	wantLog(t, srv, "unknown type", "no gauge value", `\"twice\": the reading has it twice`, `\"same\": the reading has it twice`)
}

func TestFamilyThatCannotBeServedIsNoFailure(t *testing.T) {
	t.Parallel()
	odd := family("future", 99, value(1))
	g := new(script).set(nil, odd, gauge("x", value(1)), gauge("y", value(2)))
	_, c := serve(t, g)
	wantNames(t, c, "app.x", "app.y")
	g.set(nil, odd, gauge("y", value(2)))
	wantNames(t, c, "app.y")
}

// Run with -race: two agents share a source while the program changes its series.
func TestConcurrentUse(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	ticks := promauto.With(prom).NewCounter(prometheus.CounterOpts{Name: "ticks_total"})
	churn := promauto.With(prom).NewHistogramVec(prometheus.HistogramOpts{Name: "churn"}, []string{"n"})
	source := prombridge.New("app", prom)
	var clients sync.WaitGroup
	for range 2 {
		c := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(source) }).Client()
		clients.Go(func() {
			for i := range 50 {
				ticks.Inc()
				if churn.WithLabelValues(strconv.Itoa(i)).Observe(1); i%3 == 0 {
					churn.Reset()
				}
				if err := c.FetchError("app.ticks_total"); err != nil {
					t.Error(err)
				}
				if err := c.FetchError("app.churn_bucket"); err != nil && !errors.Is(err, pcp.ErrName) {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
}

func TestPanicOrHangFailsOnlyTheBridge(t *testing.T) {
	t.Parallel()
	for want, misbehave := range map[error]func(){pcp.ErrGeneric: func() { panic("oops") }, pcp.ErrAgain: func() { <-t.Context().Done() }} {
		var broken atomic.Bool
		_, c := serve(t, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			if broken.Load() {
				misbehave()
			}
			return []*dto.MetricFamily{gauge("x", value(1))}, nil
		}), pmda.Func(pmda.Metric{Name: "other.y"}, func() float64 { return 2 }))
		wantValue(t, c, "app.x", 1)
		broken.Store(true)
		if err := c.FetchError("app.x"); !errors.Is(err, want) {
			t.Errorf("the fetch gives %v, want %v", err, want)
		}
		wantValue(t, c, "other.y", 2)
	}
}
