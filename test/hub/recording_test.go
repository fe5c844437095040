package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// rowsOf returns a table whose instances are 0, 1 and so on, and whose metrics all have one value.
func rowsOf(instances, value int, names ...string) *pmda.Table[int] {
	table := &pmda.Table[int]{
		InDom: &pmda.InDom{Name: names[0]},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			for i := range instances {
				rows.Add(fmt.Sprint(i), value)
			}
			return nil
		},
	}
	for _, name := range names {
		table.Columns = append(table.Columns, pmda.Col(pmda.Metric{Name: name}, func(n int) int { return n }))
	}
	return table
}

// PCP 6 records labels only once, so this runs alone, when the services can answer in time.
func TestLabelsReachPmseries(t *testing.T) {
	h := startHost(t, "--record", "shop,web")
	store := h.StartSeriesStore(t)
	deploy := func(service, replica, version string, value int) {
		reg := registry(t, constant("up", value), rowsOf(1, value, "orders"))
		pcplab.Check(t, reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("service_version", version), pcp.NewLabel("team", service+"keepers")}))
		h.publish(t, pmda.Agent{Name: service, Replica: replica}, reg)
		h.Await(t, fmt.Sprint("value ", value), "pminfo", "-f", "hub."+service+".up")
	}
	deploy("shop", "", "v1", 41)
	deploy("other", "", "v8", 8)
	deploy("web", "a", "v7", 7)
	h.Await(t, `"replica":"a"`, "pminfo", "-l", "hub.web.orders")
	store.Record(t, h.PMCD, "hub")

	store.Await(t, "] 41", `hub.shop.up{service == "shop"}[samples:1]`)
	store.Await(t, "] 41", `hub.shop.orders{service == "shop", team == "shopkeepers"}[samples:1]`)
	store.Await(t, "] 7", `hub.web.orders{service == "web", replica == "a", team == "webkeepers"}[samples:1]`)
	for _, service := range []string{"shop", "other"} { // Both have an instance called 0.
		got := store.AwaitDescribed(t, "hub."+service+".orders", `"team":"`+service+`keepers"`)
		if strings.Count(got, "keepers") != strings.Count(got, service+"keepers") {
			t.Errorf("%s has another's labels:\n%s", service, got)
		}
	}
	reply, err := http.Get("http://" + store.Proxy + "/series/query?expr=" + url.QueryEscape(`hub.shop.orders{service == "shop"}[samples:1]`))
	pcplab.Check(t, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	wantAll(t, string(body), `"value":"41"`)

	deploy("shop", "", "v2", 42)
	store.Await(t, "] 42", `hub.shop.orders{service == "shop"}[samples:1]`)
	store.AwaitDescribed(t, `hub.control.info{service_version == "v1"}`, `"service":"shop","service_version":"v1"`)
	store.Await(t, "] 1", `hub.control.info{instance.name ~~ "shop::v2::*"}[samples:1]`)
	for _, metric := range []string{"hub.shop.up", "hub.shop.orders", "hub.web.orders"} {
		if got := store.Describe(t, metric); strings.Contains(got, "service_version") {
			t.Errorf("%s has a version that will not be renewed:\n%s", metric, got)
		}
	}
	wantAll(t, h.Output(t, "pminfo", "-l", "hub.shop.orders"), `"service_version":"v2"`)
}

// It is not parallel, as on a busy machine its collector needs all the time that this process gets.
func TestPmloggerIsSparedAMetricWithTooManyInstances(t *testing.T) {
	h := startHost(t, "--record", "shop")
	shop := h.publish(t, pmda.Agent{Name: "shop"}, registry(t, rowsOf(50_000, 1, "huge"), rowsOf(3, 7, "small")))
	c := h.client(t)
	awaitValues(t, c, "hub.shop.small", "0=7 1=7 2=7")
	h.Await(t, "50000", "pmprobe", "hub.shop.huge") // The first fetch gives the ids, and is slow.
	logger := h.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub.shop"}, Interval: "500 msec"})
	awaitText(t, shop.logged, "hub.shop.huge is not recorded")
	logger.AwaitCount(t, 6, "value 7", "hub.shop.small")
	logger.Finish(t)
	if dump := logger.Dump("hub.shop.huge"); strings.Contains(dump, "value 1") {
		t.Errorf("the archive has %.500s", dump)
	}
	h.Await(t, "50000", "pmprobe", "hub.shop.huge")
}

func TestNewNamesOfAnUnrecordedServiceLeavePmloggerAlone(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	shop, web := registry(t, constant("up", 1)), registry(t, constant("up", 1))
	h.publish(t, pmda.Agent{Name: "shop"}, shop)
	h.publish(t, pmda.Agent{Name: "web"}, web)
	h.Await(t, "value 1", "pminfo", "-f", "hub.shop.up")
	logger := h.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"hub.shop"}})
	logger.AwaitRecords(t, 3, "hub.shop.up")

	// pmcd gives this client the same news as pmlogger.
	c := h.client(t)
	hasNews := func() bool {
		awaitValues(t, c, "hub.shop.up", "1")
		return c.Changes()&pdu.NamesChanged != 0
	}
	hasNews()
	for i := range 5 {
		pcplab.Check(t, web.Register(constant(fmt.Sprint("n", i), 1)))
		h.Await(t, fmt.Sprint("hub.web.n", i), "pminfo", "hub.web")
		if hasNews() {
			t.Errorf("clients were told of hub.web.n%d", i)
		}
	}
	for i := range 2 {
		pcplab.Check(t, shop.Register(constant(fmt.Sprint("n", i), 50+i)))
		logger.Await(t, fmt.Sprint("value ", 50+i))
	}
	if logger.Finish(t); !hasNews() {
		t.Error("clients were not told of the names that pmlogger records")
	}
}
