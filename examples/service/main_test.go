package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startShop starts the service, and returns it with a function that orders items from it.
func startShop(t *testing.T, tree *pcplab.Tree, args ...string) (*pcplab.Process, func(items ...string)) {
	t.Helper()
	service := tree.Background(t, pcplab.Build(t, "./examples/service"), append(args, "-listen", "127.0.0.1:0")...)
	url := regexp.MustCompile(`http://\S+`).FindString(service.Await(t, "serving http://"))
	return service, func(items ...string) {
		for _, item := range items {
			response, err := http.Get(url + "/order?item=" + item)
			pcplab.Check(t, err)
			response.Body.Close()
		}
	}
}

func TestServiceThroughTheHub(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	config := hublab.Config(t, tree)
	pmcd := tree.Start(t, config)
	logger := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub"}, Interval: "200 msec"})
	service, order := startShop(t, tree)
	order("tea", "tea", "coffee", "soup")
	checkMetrics(t, pmcd, "hub.")
	orders := pmcd.Output(t, "pminfo", "-f", "hub.shop.otel.orders.placed")

	// The new process has none of the metrics that appear with the first order.
	pcplab.Check(t, service.Kill())
	service, order = startShop(t, tree)
	pmcd.Await(t, fmt.Sprintf("value %d\n", service.PID()), "pminfo", "-f", "hub.control.pid")
	logger.AwaitRecords(t, 2, "hub.control.up")
	order("coffee", "tea", "tea")
	doubled := strings.NewReplacer("value 1", "value 2", "value 2", "value 4").Replace(orders) // The hub adds up the processes.
	if again := pmcd.Await(t, `tea"] value 4`, "pminfo", "-f", "hub.shop.otel.orders.placed"); !sameLines(again, doubled) {
		t.Errorf("orders are\n%s\nwant\n%s", again, doubled)
	}
	logger.Await(t, `tea"] value 4`, "hub.shop.otel.orders.placed")
	logger.CheckRunning(t)
}

func TestServiceAsAnAgentOfItsOwn(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	socket := tree.Path("shop.sock")
	start := func(items ...string) *pcplab.Process {
		service, order := startShop(t, tree, "-socket", socket)
		order(items...)
		pcplab.Eventually(t, func() error {
			_, err := os.Stat(socket)
			return err
		})
		return service
	}
	service := start("tea", "tea", "coffee", "soup")
	pmcd := tree.Start(t, pcplab.Config{Agents: []string{"shop 482 socket unix " + socket}, Roots: []string{pcplab.Dynamic("shop", 482)}})

	checkMetrics(t, pmcd, "")

	// After a restart it has the same ids, and describes metrics that have yet to return.
	schema := pmcd.Output(t, "pminfo", "-md", "shop")
	orders := pmcd.Output(t, "pminfo", "-f", "shop.otel.orders.placed")
	if drops := pmcd.Drops("shop"); drops != 0 {
		t.Errorf("pmcd dropped the agent %d times", drops)
	}
	pcplab.Check(t, service.Stop())
	if _, err := os.Stat(socket); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket outlives the service: %v", err)
	}
	pcplab.Check(t, os.RemoveAll(tree.StateDir())) // A service can seldom write there.
	service = start()
	pcplab.Check(t, pmcd.Restart())
	pmcd.Await(t, "64-bit int", "pminfo", "-d", "shop.otel.orders.placed")
	pcplab.Check(t, service.Stop())
	start("coffee", "soup", "tea", "tea")
	pcplab.Check(t, pmcd.Restart())
	if again := pmcd.Output(t, "pminfo", "-md", "shop"); !sameLines(again, schema) {
		t.Errorf("descriptors changed from\n%s\nto\n%s", schema, again)
	}
	if again := pmcd.Output(t, "pminfo", "-f", "shop.otel.orders.placed"); !sameLines(again, orders) {
		t.Errorf("instances changed from\n%s\nto\n%s", orders, again)
	}
}

func checkMetrics(t *testing.T, pmcd *pcplab.PMCD, prefix string) {
	t.Helper()
	for metric, wants := range map[string][]string{
		"shop.prom.http_requests_total": {
			"[requests answered]", "Semantics: counter  Units: count",
			`"code:200,method:get"] value 3`, `"code:400,method:get"] value 1`, `"code":"400"`,
		},
		"shop.prom.http_request_duration_seconds_bucket": {`"le:+Inf"] value 4`, `"le":"0.01"`},
		"shop.prom.http_request_duration_seconds_sum":    {"PM_INDOM_NULL", "Semantics: counter  Units: sec"},
		"shop.otel.orders.placed":                        {"64-bit int", `"item:tea"] value 2`, `"item:coffee"] value 1`, `"item":"tea"`},
		"shop.go.gc.heap.allocs_bytes":                   {"64-bit unsigned int", "Semantics: counter  Units: byte"},
	} {
		out := pmcd.Await(t, wants[len(wants)-1], "pminfo", "-dflt", prefix+metric)
		for _, want := range wants {
			if !strings.Contains(out, want) {
				t.Errorf("pminfo lacks %s:\n%s", want, out)
			}
		}
	}
	if out := pmcd.Output(t, "pmval", "-r", "-s1", "-i", `"code:200,method:get"`, prefix+"shop.prom.http_requests_total"); !strings.Contains(out, "3.0") {
		t.Errorf("pmval did not find the instance:\n%s", out)
	}
}

func sameLines(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.Lines(a)), slices.Sorted(strings.Lines(b)))
}
