package otlp

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/store"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a store in front of a table, with no network.
type rig struct {
	t       testing.TB
	options services.Options
	config  Config
	table   *services.Table
	store   *store.Store
	stop    context.CancelFunc
	began   time.Time
	client  *pmda.Client
}

// forget is short, as a bubble still runs each sweep.
const forget = 3 * time.Hour

// newRig takes the hub's flags.
func newRig(t testing.TB, options services.Options, args ...string) *rig {
	t.Helper()
	r, flags := &rig{t: t, options: options, began: time.Now()}, flag.NewFlagSet("", flag.PanicOnError)
	r.config.AddFlags(flags)
	must(0, flags.Parse(args))
	r.options.Domain, r.options.Root, r.options.Logger = 470, "hub", cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	r.options.Forget = forget
	r.config.options.Forget, r.config.options.Rules.Hostname = forget, "here.example"
	r.start()
	t.Cleanup(r.kill)
	return r
}

// inBubble runs a test with a clock that moves only when it sleeps.
func inBubble(t *testing.T, test func(*rig), args ...string) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, services.Options{StateDir: t.TempDir()}, args...)) })
}

func (r *rig) totalsFile() string { return filepath.Join(r.options.StateDir, "470.totals") }

func (r *rig) start() {
	r.table = services.New(r.options)
	r.store = store.New(r.table, r.config.options)
	must(0, r.store.Load(r.totalsFile()))
	ctx, stop := context.WithCancel(context.Background())
	go r.store.Maintain(ctx)
	r.stop = stop
}

func (r *rig) kill() {
	r.stop()
	r.table.Close()
}

func (r *rig) restart() {
	must(0, r.store.Close(r.totalsFile()))
	r.kill()
	r.start()
}

func asProtobuf(text string) []byte {
	body, _, err := wire.AppendFromJSON(nil, []byte(text))
	return must(body, err)
}

func (r *rig) sendAs(uid int, text string) (receiver.Outcome, error) {
	return r.store.Consume(receiver.Push{Request: must(wire.Parse(asProtobuf(text))), UID: uid})
}

// partial pushes JSON that must be taken, if only in part.
func (r *rig) partial(text string) (rejected int, message string) {
	outcome := must(r.sendAs(services.TokenUser, text))
	return outcome.Rejected, strings.Join(outcome.Messages, "; ")
}

// send pushes JSON that must be taken whole.
func (r *rig) send(text string) {
	r.t.Helper()
	if rejected, message := r.partial(text); rejected > 0 || message != "" {
		r.t.Fatalf("%d points are rejected: %s", rejected, message)
	}
}

// push is send for the service "shop".
func (r *rig) push(metrics ...string) {
	r.t.Helper()
	r.send(request("", metrics...))
}

// wantRejected is push for metrics of which some points must be rejected.
func (r *rig) wantRejected(points int, reason string, metrics ...string) {
	r.t.Helper()
	if rejected, message := r.partial(request("", metrics...)); rejected != points || !strings.Contains(message, reason) {
		r.t.Errorf("%d points are rejected as %q, want %d as %q", rejected, message, points, reason)
	}
}

func (r *rig) status(service string) services.Status {
	for _, status := range r.table.Statuses() {
		if status.Name == service {
			return status
		}
	}
	return services.Status{}
}

// call begins a request, as a session does.
func (r *rig) call() services.Call {
	if r.client != nil {
		(*client.Client)(r.client).ClearRequest()
	}
	return services.Call{Client: r.client, Deadline: r.table.Deadline()}
}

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
		names[inst.ID] = strings.TrimPrefix(inst.Name, "(empty)")
	}
	return names
}

type values = map[string]float64

// fetch returns a metric's values by instance.
func (r *rig) fetch(name string) values {
	r.t.Helper()
	desc, v := r.desc(name), new(pdu.Vector)
	v.Reset(desc.PMID, desc.Type)
	r.table.Fetch(r.call(), []*pdu.Vector{v}, func(pcp.InDomID) func(int32) bool { return nil })
	samples, err := v.Samples(desc.Type)
	if err != nil || v.Code < 0 {
		r.t.Fatalf("%s: %v, %v", name, err, v)
	}
	got, instances := values{}, map[int32]string{}
	if desc.InDom != pcp.NullInDom {
		instances = r.instances(desc)
	}
	for _, s := range samples {
		got[instances[s.Instance]], _ = s.Value.Float64()
	}
	return got
}

// labels returns all the labels that apply to each instance of a metric, as JSON.
func (r *rig) labels(name string) map[string]string {
	r.t.Helper()
	desc, all := r.desc(name), map[string]string{}
	var shared pcp.Labels
	for _, level := range []pcp.Level{pcp.LevelInDom, pcp.LevelMetric} {
		for _, set := range r.table.Labels(r.call(), pcp.Subject{Level: level, PMID: desc.PMID, InDom: desc.InDom}) {
			shared = pmcd.MergeLabels(shared, set.Labels)
		}
	}
	if desc.InDom == pcp.NullInDom {
		return map[string]string{"": shared.String()}
	}
	instances := r.instances(desc)
	for _, set := range r.table.Labels(r.call(), pcp.Subject{Level: pcp.LevelInstances, InDom: desc.InDom}) {
		all[instances[set.Instance]] = pmcd.MergeLabels(shared, set.Labels).String()
	}
	return all
}

// want checks a metric of the service "shop".
func (r *rig) want(name string, want values) {
	r.t.Helper()
	if got := r.fetch("hub.shop." + name); !maps.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }) {
		r.t.Errorf("%s = %v, want %v", name, got, want)
	}
}

// The functions below write OTLP's JSON. Attributes are given as "key=value key=value".

func attributesJSON(text string) string {
	var pairs []string
	for _, pair := range strings.Fields(text) {
		key, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value))
	}
	return `"attributes":[` + strings.Join(pairs, ",") + `]`
}

func batch(resource, scope string, metrics ...string) string {
	return fmt.Sprintf(`{"resource":{%s},"scopeMetrics":[{"scope":{"name":%q},"metrics":[%s]}]}`, attributesJSON(resource), scope, strings.Join(metrics, ","))
}

func requestOf(batches ...string) string {
	return `{"resourceMetrics":[` + strings.Join(batches, ",") + `]}`
}

func request(resource string, metrics ...string) string {
	return requestOf(batch("service.name=shop "+resource, "lib", metrics...))
}

func fromReceiver(name, resource string, metrics ...string) string {
	return requestOf(batch(resource, "github.com/open-telemetry/opentelemetry-collector-contrib/receiver/"+name+"receiver", metrics...))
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

// never stands for a time that a point lacks.
var never = time.Unix(0, 0)

func pointJSON(start, end time.Time, attributes, fields string) string {
	return fmt.Sprintf(`{"startTimeUnixNano":"%d","timeUnixNano":%d,%s,%s}`, start.UnixNano(), end.UnixNano(), attributesJSON(attributes), fields)
}

func between(start, end time.Time, value int, attributes ...string) string {
	return pointJSON(start, end, strings.Join(attributes, " "), fmt.Sprintf(`"asInt":"%d"`, value))
}

// since returns a point of this moment.
func since(start time.Time, value int, attributes ...string) string {
	return between(start, time.Now(), value, attributes...)
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

// randomID returns the attribute of a run, as Java's SDK has it.
func randomID(n int) string {
	return fmt.Sprintf("service.instance.id=%08x-1111-4222-8333-444444444444", n)
}
