package collector

import (
	"fmt"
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
	var before map[float64]int // how many instances have each value
	for range 3 {
		collector := d.Background(t, pcplab.NeedPrograms(t, "otelcol").Path("otelcol"), "--config", config)
		if logger == nil {
			d.Await(t, `"run:`, "pminfo", "-f", metric)
			logger = d.Record(t, metric)
		}
		// A receiver begins a second run if its server is under a second old, so there may be more than two new ones.
		logger.Eventually(t, func() error {
			now := map[float64]int{}
			for _, value := range lastValues(logger.Dump(metric)) {
				now[value]++
			}
			if len(now) != 2 || now[3] <= before[3] || now[500] <= before[500] {
				return fmt.Errorf("the archive's instances by value are %v, and were %v", now, before)
			}
			before = now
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
