package otlp

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startHub starts pmcd with the real pmdahub, and returns the endpoint of its port.
func startHub(t *testing.T, args ...string) (*pcplab.PMCD, string) {
	t.Helper()
	address := "127.0.0.1:" + strconv.Itoa(pcplab.Port(t))
	tree := pcplab.NewTree(t)
	config := hublab.Config(t, tree, append(args, "--otlp", address)...)
	d := tree.Start(t, config)
	pcplab.Eventually(t, func() error {
		_, err := post(t.Context(), http.DefaultClient, "http://"+address+"/none", "")
		return err
	})
	return d, "http://" + address
}

// A realSender counts a number in the instruments orders, wait and level, and exports them.
type realSender func(n int64)

func goSender(t *testing.T, service string, exporter sdk.Exporter) realSender {
	t.Helper()
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewPeriodicReader(exporter)), sdk.WithResource(sdkresource.NewSchemaless(attribute.String("service.name", service))))
	t.Cleanup(func() { pcplab.Check(t, provider.Shutdown(context.Background())) })
	m := provider.Meter("test")
	return func(n int64) {
		must(m.Int64Counter("orders")).Add(t.Context(), n, metric.WithAttributes(attribute.String("item", "tea")))
		must(m.Float64Histogram("wait", metric.WithUnit("s"))).Record(t.Context(), float64(n))
		must(m.Int64Gauge("level")).Record(t.Context(), n)
		pcplab.Check(t, provider.ForceFlush(t.Context()))
	}
}

func pythonSender(t *testing.T, d *pcplab.PMCD, endpoint, service string, env ...string) (realSender, *pcplab.Process) {
	t.Helper()
	python := pcplab.NeedPrograms(t, "otel-sdk")
	cmd := d.Command(t.Context(), python.Path("python"), "-I", must(filepath.Abs("testdata/sender.py")))
	cmd.Env = slices.Concat(env, []string{"OTEL_SERVICE_NAME=" + service, "OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint})
	input := must(cmd.StdinPipe())
	process := must(d.Launch(cmd))
	return func(n int64) { must(fmt.Fprintln(input, n)) }, process
}

// recorded returns the different values that pmval finds for one instance, in order.
func recorded(t *testing.T, d *pcplab.PMCD, archive, metric, instance string) string {
	t.Helper()
	d.Replay(t, archive, metric)
	var values []string
	pattern := regexp.MustCompile(`"` + regexp.QuoteMeta(instance) + `"\] value (\S+)`)
	for _, match := range pattern.FindAllStringSubmatch(d.Output(t, "pmdumplog", archive, metric), -1) {
		values = append(values, match[1])
	}
	return strings.Join(slices.Compact(values), " ")
}

func TestRealSendersReachAnArchive(t *testing.T) {
	t.Parallel()
	d, endpoint := startHub(t, "--otlp-expire", "1h")
	logger := d.Record(t, "hub")
	const preference = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE="
	senders := map[string]realSender{
		"go_cumulative": goSender(t, "go_cumulative", must(otlpmetrichttp.New(t.Context(),
			otlpmetrichttp.WithEndpointURL(endpoint+metricsPath), otlpmetrichttp.WithCompression(otlpmetrichttp.GzipCompression)))),
		"go_delta": goSender(t, "go_delta", must(otlpmetricgrpc.New(t.Context(), otlpmetricgrpc.WithEndpointURL(endpoint),
			otlpmetricgrpc.WithTemporalitySelector(func(sdk.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality })))),
	}
	var python *pcplab.Process
	senders["py_cumulative"], python = pythonSender(t, d, endpoint, "py_cumulative", preference+"cumulative")
	senders["py_delta"], _ = pythonSender(t, d, endpoint, "py_delta", preference+"delta", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	await := func(service string, level int64) {
		logger.Await(t, fmt.Sprintf("] value %d\n", level), "hub."+service+".level")
	}
	for _, n := range []int64{3, 40, 500} {
		for _, send := range senders {
			send(n)
		}
		for service := range senders {
			await(service, n)
		}
		logger.AwaitRecords(t, 3, "hub.go_delta.level")
	}

	// The total goes on over a restart.
	pcplab.Check(t, python.Kill())
	restarted, _ := pythonSender(t, d, endpoint, "py_cumulative")
	restarted(7)
	await("py_cumulative", 7)
	for service := range senders {
		total := map[bool]int{false: 543, true: 550}[service == "py_cumulative"]
		logger.Await(t, fmt.Sprintf("] value %d\n", total), "hub."+service+".orders")
	}
	logger.AwaitRecords(t, 2, "hub.py_cumulative.level")
	archive := logger.Finish(t)
	if out := d.Output(t, "pmlogcheck", archive); out != "" {
		t.Errorf("pmlogcheck says:\n%s", out)
	}

	for service := range senders {
		for _, tc := range [][4]string{
			{"level", "(empty)", "3 40 500", "500 7"}, {"wait.count", "(empty)", "1 2 3", "3 4"}, {"wait.sum", "(empty)", " 543", " 550"},
			{"wait.max", "(empty)", "3 40 500", "500"}, {"wait.bucket", "le:50", "1 2", "2 3"}, {"wait.p50", "(empty)", "375", "7.5"},
		} {
			want := tc[2]
			if service == "py_cumulative" {
				want = tc[3]
			}
			if got := recorded(t, d, archive, "hub."+service+"."+tc[0], tc[1]); !strings.HasSuffix(got, want) {
				t.Errorf("%s.%s[%s] is recorded as %q, which does not end in %q", service, tc[0], tc[1], got, want)
			}
		}
	}
	if out := d.Output(t, "pminfo", "-f", "hub.control.errors"); strings.Count(out, "] value 0\n") != len(senders) {
		t.Errorf("the hub has counted errors:\n%s", out)
	}
}

func TestLoggerOutlivesAServiceThatAgesChangesAndIsForgotten(t *testing.T) {
	t.Parallel()
	d, endpoint := startHub(t, "--otlp-expire", "500ms")
	logger := d.Record(t, "hub")
	// pushUntil keeps the service up for as long as pmlogger needs.
	pushUntil := func(want string, metric func() string) {
		logger.Eventually(t, func() error {
			req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint+metricsPath, strings.NewReader(request("", metric()))))
			req.Header.Set("Content-Type", "application/json")
			response, err := http.DefaultClient.Do(req)
			pcplab.Check(t, err)
			pcplab.Check(t, response.Body.Close())
			if !strings.Contains(logger.Dump(), want) {
				return fmt.Errorf("the archive lacks %q", want)
			}
			return nil
		})
	}
	pushUntil("] value 1111", func() string { return gauge("n", since(never, 1111)) })
	desc := d.Output(t, "pminfo", "-md", "hub.shop.n")
	d.Await(t, `"shop"] value 0`, "pminfo", "-f", "hub.control.up")
	d.Await(t, "No value(s) available", "pminfo", "-f", "hub.shop.n")

	pushUntil("] value 2222", func() string { return counter(cumulative, since(never, 2222)) })
	if os.Getuid() == 0 {
		d.Await(t, `"shop"] value 0`, "pminfo", "-f", "hub.control.up")
		d.Output(t, "pmstore", "-h", d.Host(), "hub.control.forget", "shop")
		logger.AwaitRecords(t, 2, "hub.control.up")
	}
	pushUntil("] value 3333", func() string { return gauge("n", since(never, 3333)) })
	if got := recorded(t, d, logger.Finish(t), "hub.shop.n", "(empty)"); got != "1111 3333" || d.Output(t, "pminfo", "-md", "hub.shop.n") != desc {
		t.Errorf("the gauge is recorded as %q, or its descriptor has changed", got)
	}
}
