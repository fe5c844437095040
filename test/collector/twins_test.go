package collector

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const twinsConfig = `
receivers:
  redis/a: {endpoint: "127.0.0.1:%d", collection_interval: 1s, initial_delay: 0s}
  redis/b: {endpoint: "127.0.0.1:%d", collection_interval: 1s, initial_delay: 0s}
exporters:
  otlp_http: {endpoint: "http://%s"}
service:
  pipelines:
    metrics: {receivers: [redis/a, redis/b], exporters: [otlp_http]}
`

// The two receivers send the same resource, and their servers mostly begin in the same second.
func TestTwoRedisServersNeverTradeInstances(t *testing.T) {
	pcplab.SkipSecondRun(t)
	t.Parallel()
	const metric = "hub.redis.keyspace.misses"
	d, address := startHub(t)
	a, missA := startRedis(t, d)
	b, missB := startRedis(t, d)
	missA(3)
	missB(500)
	config := d.WriteFile(t, "etc/collector.yaml", fmt.Sprintf(twinsConfig, a, b, address))
	var logger *pcplab.Logger
	for round := 1; round <= 3; round++ {
		collector := d.Background(t, pcplab.NeedPrograms(t, "otelcol").Path("otelcol"), "--config", config)
		if logger == nil {
			d.Await(t, `"run:`, "pminfo", "-f", metric)
			logger = d.Record(t, metric)
		}
		logger.Eventually(t, func() error {
			got, want := lastValues(logger.Dump(metric)), append(slices.Repeat([]float64{3}, round), slices.Repeat([]float64{500}, round)...)
			if !slices.Equal(slices.Sorted(maps.Values(got)), want) {
				return fmt.Errorf("the archive has %v, want %v", got, want)
			}
			return nil
		})
		pcplab.Check(t, collector.Stop())
	}
	first := map[string]string{}
	for _, match := range instanceValue.FindAllStringSubmatch(logger.Dump(metric), -1) {
		if was, seen := first[match[1]]; seen && was != match[2] {
			t.Fatalf("%s has gone from %s to %s", match[1], was, match[2])
		}
		first[match[1]] = match[2]
	}
}
