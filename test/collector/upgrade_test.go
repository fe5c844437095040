package collector

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// javaResource is what Java's SDK sends from a container.
var javaResource = map[string]string{
	"service.name": "shop", "service.version": "2.4.1", "service.instance.id": "7a1f3c52-9d0e-4b6a-8c11-5e2f7d9b0a43",
	"container.id": strings.Repeat("3f", 32), "host.arch": "amd64", "os.type": "linux", "os.description": "Linux 6.1.0-18-amd64",
	"process.command_line": "/opt/java/openjdk/bin/java -javaagent:/opt/otel/agent.jar -Xmx2g -jar /app/shop.jar", "process.pid": "7",
	"process.executable.path": "/opt/java/openjdk/bin/java", "process.runtime.name": "OpenJDK Runtime Environment",
	"process.runtime.description": "Eclipse Adoptium OpenJDK 64-Bit Server VM 21.0.4+7-LTS", "process.runtime.version": "21.0.4+7-LTS",
	"telemetry.distro.name": "opentelemetry-java-instrumentation", "telemetry.distro.version": "2.8.0",
	"telemetry.sdk.language": "java", "telemetry.sdk.name": "opentelemetry", "telemetry.sdk.version": "1.42.1",
}

func attribute(key, value string) string {
	return fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value)
}

// push sends 1,000 series of 20 counters, each with that value.
func push(t *testing.T, address string, start time.Time, value int) {
	t.Helper()
	var resource, metrics []string
	for key, value := range javaResource {
		resource = append(resource, attribute(key, value))
	}
	for m := range 20 {
		var points []string
		for route := range 50 {
			points = append(points, fmt.Sprintf(`{"startTimeUnixNano":%d,"timeUnixNano":%d,"asInt":%d,"attributes":[%s]}`,
				start.UnixNano(), time.Now().UnixNano(), value, attribute("route", fmt.Sprint("/r", route))))
		}
		metrics = append(metrics, fmt.Sprintf(`{"name":"m%d","sum":{"isMonotonic":true,"aggregationTemporality":2,"dataPoints":[%s]}}`, m, strings.Join(points, ",")))
	}
	body := fmt.Sprintf(`{"resourceMetrics":[{"resource":{"attributes":[%s]},"scopeMetrics":[{"scope":{"name":"io.opentelemetry.tomcat-10.0"},"metrics":[%s]}]}]}`,
		strings.Join(resource, ","), strings.Join(metrics, ","))
	pcplab.Eventually(t, func() error {
		reply, err := http.Post("http://"+address+"/v1/metrics", "application/json", strings.NewReader(body)) //nolint:noctx // Eventually bounds it.
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); string(text) != "{}" {
			t.Fatalf("the reply is %s %s", reply.Status, text)
		}
		return nil
	})
}

func TestUpgradeKeepsDescriptorsAndShrinksArchives(t *testing.T) {
	t.Parallel()
	tree, address, start := pcplab.NewTree(t), fmt.Sprint("127.0.0.1:", pcplab.Port(t)), time.Now()
	today := hublab.Config(t, tree, "--otlp", address)
	tree.Output(t, "dpkg-deb", "-x", filepath.Join(pcplab.NeedSecondRelease(t), "pmdahub_0.0.2_"+runtime.GOARCH+".deb"), tree.Path("old"))
	released := today
	released.Agents = []string{pcplab.Pipe("hub", 470, tree.Path("old/usr/lib/pmdahub/agent/pmdahub"), "--listen", hublab.Socket(tree), "--otlp", address)}
	d := tree.Start(t, released)

	// record returns an archive, and the size of its metadata after the first push and after the last.
	record := func(instance string, values ...int) (archive string, first, last int64) {
		push(t, address, start, values[0])
		logger := d.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub.shop"}, Interval: "200 msec"})
		for i, value := range values {
			push(t, address, start, value)
			logger.Await(t, fmt.Sprintf("%q] value %d\n", instance, value), "hub.shop.m19")
			logger.AwaitRecords(t, 2, "hub.shop.m19")
			info, err := os.Stat(logger.Archive() + ".meta")
			pcplab.Check(t, err)
			if last = info.Size(); i == 0 {
				first = last
			}
		}
		return logger.Finish(t), first, last
	}
	before, _, oldSize := record("0::route:/r7", 1)
	described := d.Output(t, "pminfo", "-md", "hub.shop")
	tree.Configure(t, today)
	pcplab.Check(t, d.Restart())
	after, first, size := record("route:/r7", 2, 3, 4)

	if now := d.Output(t, "pminfo", "-md", "hub.shop"); now != described {
		t.Errorf("the metrics were:\n%s\nand are:\n%s", described, now)
	}
	if t.Logf("the metadata has %d bytes, and had %d", size, oldSize); size != first || size > oldSize/5 {
		t.Errorf("it has grown from %d bytes, or is over a fifth of what it was", first)
	}
	merged := lastValues(d.Output(t, "pmdumplog", d.Merge(t, before, after), "hub.shop.m0"))
	if merged["0::route:/r7"] != 1 || merged["route:/r7"] != 4 {
		t.Errorf("the merged archive has %v", merged)
	}
}
