package main

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestServiceBehindPMCD(t *testing.T) {
	tree := pcplab.NewTree(t)
	program, socket := pcplab.Build(t, "./examples/service"), tree.Path("shop.sock")
	start := func(items ...string) *pcplab.Process {
		service := tree.Background(t, program, "-listen", "127.0.0.1:0", "-socket", socket)
		url := regexp.MustCompile(`http://\S+`).FindString(service.Await(t, "serving http://"))
		for _, item := range items {
			response, err := http.Get(url + "/order?item=" + item)
			pcplab.Check(t, err)
			response.Body.Close()
		}
		pcplab.Eventually(t, func() error {
			_, err := os.Stat(socket)
			return err
		})
		return service
	}
	service := start("tea", "tea", "coffee", "soup")
	pmcd := tree.Start(t, pcplab.Config{Agents: []string{"shop 482 socket unix " + socket}, Roots: []string{pcplab.Dynamic("shop", 482)}})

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
		out := pmcd.Await(t, wants[len(wants)-1], "pminfo", "-dflt", metric)
		for _, want := range wants {
			if !strings.Contains(out, want) {
				t.Errorf("pminfo lacks %s:\n%s", want, out)
			}
		}
	}
	if out := pmcd.Output(t, "pmval", "-r", "-s1", "-i", `"code:200,method:get"`, "shop.prom.http_requests_total"); !strings.Contains(out, "3.0") {
		t.Errorf("pmval did not find the instance:\n%s", out)
	}

	// With its state gone and its orders in another sequence, it has the same ids.
	schema := pmcd.Output(t, "pminfo", "-md", "shop")
	orders := pmcd.Output(t, "pminfo", "-f", "shop.otel.orders.placed")
	if drops := pmcd.Drops("shop"); drops != 0 {
		t.Errorf("pmcd dropped the agent %d times", drops)
	}
	pcplab.Check(t, service.Stop())
	if _, err := os.Stat(socket); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket outlives the service: %v", err)
	}
	pcplab.Check(t, os.RemoveAll(tree.StateDir()))
	start("coffee", "soup", "tea", "tea")
	pcplab.Check(t, pmcd.Restart())
	if again := pmcd.Output(t, "pminfo", "-md", "shop"); !sameLines(again, schema) {
		t.Errorf("descriptors changed from\n%s\nto\n%s", schema, again)
	}
	if again := pmcd.Output(t, "pminfo", "-f", "shop.otel.orders.placed"); !sameLines(again, orders) {
		t.Errorf("instances changed from\n%s\nto\n%s", orders, again)
	}
}

func sameLines(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.Lines(a)), slices.Sorted(strings.Lines(b)))
}
