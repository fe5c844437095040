package otelbridge_test

import (
	"context"
	"errors"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// One source is in all the registries. Each belongs to the first agent that serves it.
func TestIntegerHistogramHasDoublesOnlyWhenPublished(t *testing.T) {
	reader, source := otelbridge.New("app")
	must(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("lib").Int64Histogram("size")).Record(t.Context(), 7)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, tc := range []struct {
		name      string
		publisher *pmda.Agent
		want      pcp.Type
	}{
		{"an agent of its own", nil, pcp.TypeInt64},
		{"a service", &pmda.Agent{}, pcp.TypeFloat64},
		{"a service with a domain", &pmda.Agent{Domain: pcp.MaxDomain}, pcp.TypeFloat64},
		{"a service with state", &pmda.Agent{StateDir: t.TempDir()}, pcp.TypeFloat64},
		{"a service that may have been an agent", &pmda.Agent{Domain: pcp.MaxDomain, StateDir: t.TempDir()}, pcp.TypeInt64},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var reg pmda.Registry
			must(0, reg.Register(source))
			if a := tc.publisher; a != nil {
				a.Name, a.Addr = "app", t.TempDir()+"/no-hub"
				if err := a.Publish(ended, &reg); !errors.Is(err, context.Canceled) {
					t.Fatal(err)
				}
			}
			c := pmdatest.StartHandler(t, pmda.Agent{Name: "app", Domain: pcp.MaxDomain, Timeout: agent.Timeout}, &reg).Client()
			for _, name := range []string{"app.size.sum", "app.size.min", "app.size.max"} {
				if got := c.Desc(name).Type; got != tc.want {
					t.Errorf("%s is %v, want %v", name, got, tc.want)
				}
			}
		})
	}
}
