package otlp

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A rig is a handler in front of a table, with no network.
type rig struct {
	t        testing.TB
	table    *services.Table
	handler  *handler
	listener *listener
	conn     *connection // that push uses
}

func newRig(t testing.TB, access services.Access) *rig {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	r := &rig{t: t, table: services.New(services.Options{Domain: 470, Root: "hub", Access: access, Logger: logger})}
	faults := ratelog.New(logger)
	r.handler = &handler{store: newStore(r.table, DefaultExpire), log: faults, decoding: make(chan struct{}, maxDecoding)}
	r.listener = &listener{log: faults, bodies: budget{limit: maxBodyBytes}, peers: map[int]*peer{}}
	r.conn = r.connect(1000)
	t.Cleanup(func() {
		r.handler.store.close()
		r.table.Close()
		if left := r.handler.store.room.taken + len(r.handler.store.services); left != 0 {
			t.Errorf("%d of the room is never given back", left)
		}
	})
	return r
}

func (r *rig) connect(uid int) *connection {
	end, _ := net.Pipe()
	return &connection{Conn: end, listener: r.listener, uid: uid, peer: r.listener.enter(uid)}
}

// send posts a body with header, which is names and values in turn.
func (r *rig) send(conn *connection, body string, header ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(withConnection(context.Background(), conn), http.MethodPost, "http://127.0.0.1:4318"+metricsPath, strings.NewReader(body))
	req.Header.Set("Content-Type", string(jsonEncoding))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, req)
	return w
}

// partial pushes JSON that must be taken, if only in part.
func (r *rig) partial(conn *connection, body string) *collectorpb.ExportMetricsPartialSuccess {
	r.t.Helper()
	w := r.send(conn, body)
	var reply collectorpb.ExportMetricsServiceResponse
	if err := protojson.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != http.StatusOK {
		r.t.Fatalf("the reply is %d %s (%v)", w.Code, w.Body, err)
	}
	return reply.GetPartialSuccess()
}

// pushOn pushes JSON that must be taken whole.
func (r *rig) pushOn(conn *connection, body string) {
	r.t.Helper()
	if p := r.partial(conn, body); p != nil {
		r.t.Fatalf("the reply is %v", p)
	}
}

// push is pushOn for a process of the service "shop" that has the id "a".
func (r *rig) push(metrics ...string) {
	r.t.Helper()
	r.pushOn(r.conn, request("service.instance.id=a", metrics...))
}

// wantRejected is push for metrics of which some points must be rejected.
func (r *rig) wantRejected(points int64, reason error, metrics ...string) {
	r.t.Helper()
	p := r.partial(r.conn, request("service.instance.id=a", metrics...))
	if p.GetRejectedDataPoints() != points || !strings.Contains(p.GetErrorMessage(), reason.Error()) {
		r.t.Errorf("the reply is %v, want %d points rejected as %q", p, points, reason)
	}
}

func (r *rig) call() services.Call { return services.Call{Deadline: r.table.Deadline()} }

func (r *rig) names(root string) (names []string) {
	for _, leaf := range r.table.Leaves(r.call(), root) {
		names = append(names, strings.TrimPrefix(leaf.Name, root+"."))
	}
	return slices.Sorted(slices.Values(names))
}

func (r *rig) desc(name string) pcp.Desc {
	r.t.Helper()
	leaves := r.table.Leaves(r.call(), name)
	if len(leaves) != 1 {
		r.t.Fatalf("%s is not one metric: there are %q", name, r.names("hub"))
	}
	desc, err := r.table.Desc(leaves[0].PMID)
	if err != nil {
		r.t.Fatal(err)
	}
	return desc
}

func (r *rig) instances(desc pcp.Desc) map[int32]string {
	r.t.Helper()
	list, err := r.table.Instances(r.call(), pcp.InstanceQuery{InDom: desc.InDom, ID: pcp.NoInstance})
	if err != nil {
		r.t.Fatal(err)
	}
	names := map[int32]string{}
	for _, inst := range list {
		names[inst.ID] = inst.Name
	}
	return names
}

type values = map[string]float64

// fetch returns a metric's values by instance.
func (r *rig) fetch(name string) values {
	r.t.Helper()
	time.Sleep(time.Nanosecond) // The table tells fetches apart by their times, and a bubble's clock stands still.
	desc, v := r.desc(name), new(pdu.Vector)
	v.Reset(desc.PMID, desc.Type)
	r.table.Fetch(r.call(), []*pdu.Vector{v}, func(pcp.InDomID) func(int32) bool { return nil })
	samples, err := v.Samples(desc.Type)
	if err != nil || v.Code < 0 {
		r.t.Fatalf("%s: %v, %v", name, err, v)
	}
	got, instances := values{}, r.instances(desc)
	for _, s := range samples {
		got[instances[s.Instance]], _ = s.Value.Float64()
	}
	return got
}

// labels returns the labels of a metric and of each instance, as JSON.
func (r *rig) labels(name string) map[string][2]string {
	r.t.Helper()
	desc, all := r.desc(name), map[string][2]string{}
	own, instances := r.table.Labels(r.call(), pcp.Subject{Level: pcp.LevelMetric, PMID: desc.PMID}), r.instances(desc)
	for _, set := range r.table.Labels(r.call(), pcp.Subject{Level: pcp.LevelInstances, InDom: desc.InDom}) {
		all[instances[set.Instance]] = [2]string{own[0].Labels.String(), set.Labels.String()}
	}
	return all
}

// want checks a metric of the service "shop".
func (r *rig) want(name string, want values) {
	r.t.Helper()
	if got := r.fetch("hub.shop." + name); !maps.Equal(got, want) {
		r.t.Errorf("%s = %v, want %v", name, got, want)
	}
}

// The functions below write OTLP's JSON. Attributes are given as "key=value key=value",
// and times in seconds.

func attributesJSON(text string) string {
	var pairs []string
	for _, pair := range strings.Fields(text) {
		key, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value))
	}
	return `"attributes":[` + strings.Join(pairs, ",") + `]`
}

func request(resource string, metrics ...string) string {
	return fmt.Sprintf(`{"resourceMetrics":[{"resource":{%s},"scopeMetrics":[{"scope":{"name":"lib"},"metrics":[%s]}]}]}`,
		attributesJSON("service.name=shop "+resource), strings.Join(metrics, ","))
}

const (
	delta      = 1
	cumulative = 2
)

func metricJSON(name, kind string, temporality int, points ...string) string {
	return fmt.Sprintf(`{"name":%q,%q:{"aggregationTemporality":%d,"isMonotonic":true,"dataPoints":[%s]}}`, name, kind, temporality, strings.Join(points, ","))
}

func counter(temporality int, points ...string) string {
	return metricJSON("n", "sum", temporality, points...)
}

func gauge(name string, points ...string) string { return metricJSON(name, "gauge", 0, points...) }

func pointJSON(start, end int64, attributes, fields string) string {
	return fmt.Sprintf(`{"startTimeUnixNano":"%d","timeUnixNano":%d,%s,%s}`, start*1e9, end*1e9, attributesJSON(attributes), fields)
}

func at(start, end, value int64, attributes ...string) string {
	return pointJSON(start, end, strings.Join(attributes, " "), fmt.Sprintf(`"asInt":"%d"`, value))
}
