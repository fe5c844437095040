package prombridge_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/prombridge"
)

var agent = pmda.Agent{Name: "app", Domain: 482, Timeout: 30 * time.Second}

func serve(t *testing.T, g prometheus.Gatherer, others ...pmda.Source) (*pmdatest.Server, *pmdatest.Client) {
	t.Helper()
	source := prombridge.New("app", g)
	srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(append(others, source)...)
	})
	return srv, srv.Client()
}

// A script is a Gatherer that returns what it is told to.
type script struct {
	mu       sync.Mutex
	families []*dto.MetricFamily
	err      error
	calls    int
}

func (s *script) set(err error, families ...*dto.MetricFamily) *script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.families, s.err = families, err
	return s
}

func (s *script) Gather() ([]*dto.MetricFamily, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	return s.families, s.err
}

func (s *script) gathers() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

func family(name string, typ dto.MetricType, series ...*dto.Metric) *dto.MetricFamily {
	return &dto.MetricFamily{Name: &name, Help: &name, Type: &typ, Metric: series}
}

func gauge(name string, series ...*dto.Metric) *dto.MetricFamily {
	return family(name, dto.MetricType_GAUGE, series...)
}

// value returns a series that suits a gauge, a counter or an untyped family.
func value(v float64, namesAndValues ...string) *dto.Metric {
	m := &dto.Metric{Gauge: &dto.Gauge{Value: &v}, Counter: &dto.Counter{Value: &v}, Untyped: &dto.Untyped{Value: &v}}
	for pair := range slices.Chunk(namesAndValues, 2) {
		m.Label = append(m.Label, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
	}
	return m
}

type values = map[string]float64

func wantValue(t *testing.T, c *pmdatest.Client, metric string, want float64) {
	t.Helper()
	if got := pmdatest.Fetch[float64](c, metric); got != want {
		t.Errorf("%s = %v, want %v", metric, got, want)
	}
}

func wantValues(t *testing.T, c *pmdatest.Client, metric string, want values) {
	t.Helper()
	if got := pmdatest.FetchInstances[float64](c, metric); !maps.Equal(got, want) {
		t.Errorf("%s = %v, want %v", metric, got, want)
	}
}

func wantDesc(t *testing.T, c *pmdatest.Client, metric string, sem pcp.Sem, units pcp.Units) {
	t.Helper()
	if d := c.Desc(metric); d.Sem != sem || d.Units != units {
		t.Errorf("%s is %v in %v, want %v in %v", metric, d.Sem, d.Units, sem, units)
	}
}

func wantNames(t *testing.T, c *pmdatest.Client, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(c.Names("app"))); !slices.Equal(got, want) {
		t.Errorf("names are %q, want %q", got, want)
	}
}

func wantLog(t *testing.T, srv *pmdatest.Server, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(srv.Log(), text) {
			t.Errorf("the log lacks %q", text)
		}
	}
}
