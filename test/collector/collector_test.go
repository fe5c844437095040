package collector

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// collectorConfig takes the ports of StatsD, PostgreSQL and Redis, the hub's address, a processor and an exporter.
const collectorConfig = `
receivers:
  host_metrics:
    collection_interval: 2s
    scrapers: {memory: , cpu: , process: {mute_process_all_errors: true}}
  statsd: {endpoint: "127.0.0.1:%d", aggregation_interval: 1s}
  postgresql: {endpoint: "127.0.0.1:%s", username: admin, password: secret, tls: {insecure: true}, collection_interval: 2s}
  redis: {endpoint: "127.0.0.1:%d", collection_interval: 1s}
processors:
  batch: {send_batch_size: 200, send_batch_max_size: 200}
exporters:
  otlp_http: {endpoint: "http://%[4]s"}
  otlp_grpc: {endpoint: "%[4]s", tls: {insecure: true}}
service:
  pipelines:
    metrics: {receivers: [host_metrics, statsd, postgresql, redis], processors: [%s], exporters: [%s]}
`

const tables = 300

func startHub(t *testing.T) (d *pcplab.PMCD, address string) {
	t.Helper()
	tree, address := pcplab.NewTree(t), fmt.Sprint("127.0.0.1:", pcplab.Port(t))
	tree.Setenv("PMCD_RESTART_AGENTS", "0") // An outage lasts until the test ends it.
	config := hublab.Config(t, tree, "--otlp", address)
	return tree.Start(t, config), address
}

// startPostgres returns a server whose tables have different sizes.
func startPostgres(t *testing.T) *pcplab.Postgres {
	t.Helper()
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree
	}
	postgres := pcplab.NewPostgres(t, newTree(t), "data", "secret")
	postgres.Init(t)
	postgres.Start(t)
	postgres.Psql(t, "postgres", fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('CREATE TABLE t%%s AS SELECT generate_series(1, %%s)', n, n %% 4 * 300); END LOOP; END $$`, tables))
	return postgres
}

// startRedis returns a server's port, and a function that makes it count misses.
func startRedis(t *testing.T, d *pcplab.PMCD) (port int, miss func(times int)) {
	t.Helper()
	port, programs := pcplab.Port(t), pcplab.NeedPrograms(t, "redis")
	d.StartKeyServer(t, "redis", port)
	return port, func(times int) {
		pcplab.Check(t, programs.Command(t.Context(), "redis-cli", "-p", strconv.Itoa(port), "-r", strconv.Itoa(times), "GET", "none").Run())
	}
}

var instanceValue = regexp.MustCompile(`inst \[\d+ or "(.*)"\] value (\S+)`)

// lastValues returns the last value of each instance in the output of pminfo or pmdumplog.
func lastValues(out string) map[string]float64 {
	values := map[string]float64{}
	for _, match := range instanceValue.FindAllStringSubmatch(out, -1) {
		values[match[1]], _ = strconv.ParseFloat(match[2], 64)
	}
	return values
}

func awaitRecorded(t *testing.T, logger *pcplab.Logger, metric string, want map[string]float64) {
	t.Helper()
	logger.Eventually(t, func() error {
		if got := lastValues(logger.Dump(metric)); !maps.Equal(got, want) {
			return fmt.Errorf("%s is recorded as %.500s, want %.500s", metric, fmt.Sprint(got), fmt.Sprint(want))
		}
		return nil
	})
}

// hit counts once from each of that many clients.
func hit(t *testing.T, port, clients int) {
	t.Helper()
	for range clients {
		conn, err := new(net.Dialer).DialContext(t.Context(), "udp", fmt.Sprint("127.0.0.1:", port))
		pcplab.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = conn.Write([]byte("hits:1|c"))
		pcplab.Check(t, err)
	}
}

func TestCollectorNeedsOnlyTheEndpoint(t *testing.T) {
	pcplab.SkipSecondRun(t)
	t.Parallel()
	postgres := startPostgres(t)
	hostname, err := os.Hostname()
	pcplab.Check(t, err)
	sizes := map[string]float64{}
	for row := range strings.FieldsSeq(postgres.Psql(t, "postgres", `\t`, "SELECT relname, pg_relation_size(relid) FROM pg_stat_user_tables")) {
		name, size, _ := strings.Cut(row, "|")
		instance := fmt.Sprintf("postgresql.database.name:postgres,postgresql.table.name:public.%s,service.instance.id:%s:%s", name, hostname, postgres.Port)
		sizes[instance], _ = strconv.ParseFloat(size, 64)
	}
	for exporter, processor := range map[string]string{"otlp_http": "", "otlp_grpc": "batch"} {
		t.Run(exporter, func(t *testing.T) {
			t.Parallel()
			d, address := startHub(t)
			statsd := pcplab.Port(t)
			redisPort, miss := startRedis(t, d)
			worker := d.Background(t, "sh", "-c", "sleep 600; :", "--password=tulip42")
			config := d.WriteFile(t, "etc/collector.yaml", fmt.Sprintf(collectorConfig, statsd, postgres.Port, redisPort, address, processor, exporter))
			collector := d.Background(t, pcplab.NeedPrograms(t, "otelcol").Path("otelcol"), "--config", config)
			collector.Await(t, "Everything is ready")
			hit(t, statsd, 20)
			miss(7)
			for _, name := range []string{"statsd.hits", "redis.uptime", "postgresql.table.size", "hostmetrics.process.memory.usage"} {
				d.Await(t, "] value ", "pminfo", "-f", "hub."+name)
			}
			logger := d.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub"}, Interval: "1 sec"})
			awaitRecorded(t, logger, "hub.statsd.hits", map[string]float64{"(empty)": 20})
			awaitRecorded(t, logger, "hub.redis.keyspace.misses", map[string]float64{"(empty)": 7})

			// pmlogger exits if an agent ends between a fetch and the listing of its instances.
			before, err := os.ReadFile(logger.Finish(t) + ".meta")
			pcplab.Check(t, err)

			// The Collector keeps what it has while the hub is down.
			hub, err := hublab.PID(d.Tree)
			pcplab.Check(t, err)
			pcplab.Check(t, syscall.Kill(hub, syscall.SIGTERM))
			collector.Await(t, "Will retry")
			hit(t, statsd, 15)
			miss(4)
			pcplab.Eventually(t, func() error { // pmcd restarts the hub only once that has saved and exited.
				pcplab.Check(t, d.Reload())
				next, err := hublab.PID(d.Tree)
				if next == hub {
					return errors.New("the hub is still stopping")
				}
				return err
			})
			d.Await(t, "] value 35", "pminfo", "-f", "hub.statsd.hits")
			logger = d.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub"}, Interval: "1 sec"})
			awaitRecorded(t, logger, "hub.statsd.hits", map[string]float64{"(empty)": 35})
			awaitRecorded(t, logger, "hub.redis.keyspace.misses", map[string]float64{"(empty)": 11})

			awaitRecorded(t, logger, "hub.postgresql.table.size", sizes)
			logger.Await(t, fmt.Sprintf(`,process.pid:%d"] value`, worker.PID()), "hub.hostmetrics.process.memory.usage")
			awaitRecorded(t, logger, "hub.control.rejected_points", map[string]float64{"hostmetrics": 0, "postgresql": 0, "redis": 0, "statsd": 0})
			meta, err := os.ReadFile(logger.Finish(t) + ".meta")
			if meta = append(meta, before...); err != nil || len(sizes) != tables || strings.Contains(string(meta), "tulip42") || strings.Contains(string(meta), ",run:") {
				t.Errorf("the archive has the password or a second run, or there are %d tables (%v)", len(sizes), err)
			}
		})
	}
}
