package wire

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pmdago/pmda/internal/naming/otel"
)

var errLimit = errors.New("over a limit")

// transcript writes down all that this package finds in a request.
func transcript(body []byte) (string, error) {
	q, err := Parse(body)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	attributes := func(a Attributes) {
		pairs, bad := a.Pairs(nil)
		for _, pair := range pairs {
			value, badValue := pair.Value.Read()
			bad = errors.Join(bad, badValue)
			fmt.Fprintf(&out, " %q=%v", pair.Key, value)
		}
		err = errors.Join(err, bad)
	}
	var p Point
	for b := range q.Batches() {
		fmt.Fprintf(&out, "\nscope %q %q", b.ScopeName, b.ScopeVersion)
		attributes(b.Resource)
		attributes(b.Scope)
		for m := range b.Metrics() {
			fmt.Fprintf(&out, "\nmetric %q %q %q %d %d %t %d", m.Name, m.Description, m.Unit, m.Data, m.Temporality, m.Monotonic, m.Len)
			for bad := range m.Points(&p) {
				err = errors.Join(err, bad)
				fmt.Fprintln(&out, "\npoint", p.Start, p.Time, p.Removed)
				switch {
				case m.Data != Gauge && m.Data != Sum:
					fmt.Fprint(&out, p.Distribution)
				case p.IsInt:
					fmt.Fprint(&out, "int", p.Int)
				case p.IsDouble:
					fmt.Fprint(&out, "double", p.Double)
				}
				attributes(p.Attributes)
			}
		}
	}
	for _, limit := range []error{ErrBuckets, errAttributes, errDepth, errValue} {
		if errors.Is(err, limit) {
			err = errLimit
		}
	}
	return out.String(), err
}

// An oracle writes the same from OpenTelemetry's generated packages.
type oracle struct{ strings.Builder }

func oracleTranscript(data *metricspb.MetricsData) string {
	var o oracle
	for _, rm := range data.GetResourceMetrics() {
		scopes := rm.GetScopeMetrics()
		if len(scopes) == 0 {
			scopes = append(scopes, nil)
		}
		for _, sm := range scopes {
			fmt.Fprintf(&o, "\nscope %q %q", sm.GetScope().GetName(), sm.GetScope().GetVersion())
			o.attributes(rm.GetResource().GetAttributes())
			o.attributes(sm.GetScope().GetAttributes())
			for _, m := range sm.GetMetrics() {
				o.metric(m)
			}
		}
	}
	return o.String()
}

type anyPoint interface {
	GetAttributes() []*commonpb.KeyValue
	GetStartTimeUnixNano() uint64
	GetTimeUnixNano() uint64
	GetFlags() uint32
}

func appendPoints[P anyPoint](all []anyPoint, points []P) []anyPoint {
	for _, p := range points {
		all = append(all, p)
	}
	return all
}

func (o *oracle) metric(m *metricspb.Metric) {
	var data protoreflect.FieldNumber
	if f := m.ProtoReflect().WhichOneof(m.ProtoReflect().Descriptor().Oneofs().ByName("data")); f != nil {
		data = f.Number()
	}
	points := appendPoints(appendPoints(nil, m.GetGauge().GetDataPoints()), m.GetSum().GetDataPoints())
	points = appendPoints(appendPoints(points, m.GetHistogram().GetDataPoints()), m.GetExponentialHistogram().GetDataPoints())
	points = appendPoints(points, m.GetSummary().GetDataPoints())
	temporality := m.GetSum().GetAggregationTemporality() | m.GetHistogram().GetAggregationTemporality() | m.GetExponentialHistogram().GetAggregationTemporality()
	fmt.Fprintf(o, "\nmetric %q %q %q %d %d %t %d", m.GetName(), m.GetDescription(), m.GetUnit(), data, temporality, m.GetSum().GetIsMonotonic(), len(points))
	for _, p := range points {
		fmt.Fprintln(o, "\npoint", p.GetStartTimeUnixNano(), p.GetTimeUnixNano(), p.GetFlags()&1 != 0)
		o.value(p)
		o.attributes(p.GetAttributes())
	}
}

func (o *oracle) value(point anyPoint) {
	switch p := point.(type) {
	case *metricspb.NumberDataPoint:
		switch v := p.GetValue().(type) {
		case *metricspb.NumberDataPoint_AsInt:
			fmt.Fprint(o, "int", v.AsInt)
		case *metricspb.NumberDataPoint_AsDouble:
			fmt.Fprint(o, "double", v.AsDouble)
		}
	case *metricspb.HistogramDataPoint:
		fmt.Fprint(o, Distribution{
			Count: p.GetCount(), Sum: p.GetSum(), Min: p.GetMin(), Max: p.GetMax(), HasSum: p.Sum != nil, HasMin: p.Min != nil, HasMax: p.Max != nil,
			Bounds: p.GetExplicitBounds(), Counts: p.GetBucketCounts(),
		})
	case *metricspb.ExponentialHistogramDataPoint:
		fmt.Fprint(o, Distribution{
			Count: p.GetCount(), Sum: p.GetSum(), Min: p.GetMin(), Max: p.GetMax(), HasSum: p.Sum != nil, HasMin: p.Min != nil, HasMax: p.Max != nil,
			Scale: p.GetScale(), ZeroCount: p.GetZeroCount(), ZeroThreshold: p.GetZeroThreshold(),
			Positive: Buckets{p.GetPositive().GetOffset(), p.GetPositive().GetBucketCounts()},
			Negative: Buckets{p.GetNegative().GetOffset(), p.GetNegative().GetBucketCounts()},
		})
	case *metricspb.SummaryDataPoint:
		d := Distribution{Count: p.GetCount(), Sum: p.GetSum(), HasSum: true}
		for _, q := range p.GetQuantileValues() {
			d.Quantiles = append(d.Quantiles, Quantile{q.GetQuantile(), q.GetValue()})
		}
		fmt.Fprint(o, d)
	}
}

func (o *oracle) attributes(pairs []*commonpb.KeyValue) {
	values := map[string]otel.Value{}
	for _, pair := range pairs {
		values[pair.GetKey()] = oracleValue(pair.GetValue())
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(o, " %q=%v", key, values[key])
	}
}

func oracleValue(v *commonpb.AnyValue) otel.Value {
	switch v := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return otel.String(v.StringValue)
	case *commonpb.AnyValue_BoolValue:
		return otel.Bool(v.BoolValue)
	case *commonpb.AnyValue_IntValue:
		return otel.Int(v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		return otel.Float(v.DoubleValue)
	case *commonpb.AnyValue_BytesValue:
		return otel.Bytes(v.BytesValue)
	case *commonpb.AnyValue_ArrayValue:
		types := map[string]bool{}
		for _, item := range v.ArrayValue.GetValues() {
			types[strings.TrimPrefix(fmt.Sprintf("%T", item.GetValue()), "*v1.AnyValue_")] = true
		}
		kinds := map[string]otel.ListKind{"": otel.Strings, "StringValue": otel.Strings, "BoolValue": otel.Bools, "IntValue": otel.Ints, "DoubleValue": otel.Floats}
		kind, uniform := kinds[strings.Join(slices.Collect(maps.Keys(types)), " ")]
		if !uniform {
			kind = otel.Mixed
		}
		return otel.List(kind, v.ArrayValue.GetValues(), oracleValue)
	case *commonpb.AnyValue_KvlistValue:
		var members []otel.Attribute
		for _, pair := range v.KvlistValue.GetValues() {
			members = append(members, otel.Attribute{Key: pair.GetKey(), Value: oracleValue(pair.GetValue())})
		}
		return otel.Map(members)
	}
	return otel.Empty()
}

// fill gives most of the fields of m random values.
func fill(r *rand.Rand, m protoreflect.Message, depth int) {
	for _, i := range r.Perm(m.Descriptor().Fields().Len()) {
		switch f := m.Descriptor().Fields().Get(i); {
		case r.IntN(6) == 0 || f.Message() != nil && depth == 0:
		case f.IsList():
			for list := m.Mutable(f).List(); list.Len() == 0 || r.IntN(4) == 0; {
				list.Append(random(r, list.NewElement(), depth))
			}
		default:
			m.Set(f, random(r, m.NewField(f), depth))
		}
	}
}

func random(r *rand.Rand, like protoreflect.Value, depth int) protoreflect.Value {
	n := r.Uint64() >> (r.IntN(3) * 31)
	text := []string{"", "a", "b", "té\"\n🍵", strings.Repeat("x", 200)}[n%5]
	for _, v := range []any{
		n, int64(n), uint32(n), int32(n), n%2 == 0, text, []byte(text), protoreflect.EnumNumber(n % 3),
		[]float64{0, -1.5, 1e300, math.Inf(-1), math.NaN()}[n%5],
	} {
		if fmt.Sprintf("%T", v) == fmt.Sprintf("%T", like.Interface()) {
			return protoreflect.ValueOf(v)
		}
	}
	fill(r, like.Message(), depth-1)
	return like
}

func randomRequests(n int) (requests []*metricspb.MetricsData) {
	r := rand.New(rand.NewPCG(1, 2))
	for range n {
		data := new(metricspb.MetricsData)
		fill(r, data.ProtoReflect(), 9)
		requests = append(requests, data)
	}
	return requests
}

func compare(t *testing.T, body []byte, data *metricspb.MetricsData) {
	t.Helper()
	got, err := transcript(body)
	if want := oracleTranscript(data); !errors.Is(err, errLimit) && (err != nil || got != want) {
		t.Errorf("the request reads as (%v):%s\nand should read as:%s", err, got, want)
	}
}

func FuzzProtobuf(f *testing.F) {
	for _, data := range randomRequests(100) {
		body, err := proto.Marshal(data)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body)
	}
	f.Add([]byte("\x0a\x0e\x12\x0c\x12\x0a\x3a\x02\x0a\x00\x3a\x04\x10\x01\x0a\x00")) // a sum in two parts
	f.Fuzz(func(t *testing.T, body []byte) {
		if data := new(metricspb.MetricsData); proto.Unmarshal(body, data) == nil {
			compare(t, body, data)
		} else {
			_, _ = transcript(body)
		}
	})
}

// The oracle reads "1$2" as the number 1.
var numberAndMore = regexp.MustCompile(`"[-0-9][-+0-9.eE]*([^-+0-9.eE"]|[-+.eE]")`)

func FuzzJSON(f *testing.F) {
	for i, data := range randomRequests(100) {
		text, err := protojson.MarshalOptions{UseProtoNames: i%2 == 0, UseEnumNumbers: i%3 == 0, EmitUnpopulated: i%5 == 0}.Marshal(data)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Add([]byte(`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[{"timeUnixNano":1.7e18,"asInt":-2.0}]}}]}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		body, unknown, err := AppendFromJSON(nil, text)
		data := new(metricspb.MetricsData)
		switch {
		case protojson.Unmarshal(text, data) != nil || errors.Is(err, errNesting) || err != nil && numberAndMore.Match(text):
			_, _ = transcript(body)
		case err != nil || unknown != "":
			t.Errorf("%s: %v, and %q is unknown", text, err, unknown)
		default:
			compare(t, body, data)
		}
	})
}

func TestJSONOfAnotherShape(t *testing.T) {
	for text, want := range map[string]string{
		``: "EOF", `[]`: `"{" expected`, `{} {}`: "more after", `{} x`: "more after", `{"resourceMetrics":{}}`: `"[" expected`,
		`{"resourceMetrics":[{"scopeMetrics":[{"scope":{"name":1}}]}]}`:                     "resourceMetrics: scopeMetrics: scope: name: a string is expected",
		`{"resourceMetrics":[{"resource":{"attributes":[{"value":{"intValue":"many"}}]}}]}`: "an integer is expected",
		`{"resourceMetrics":[{},]}`: "expected", `{"resourceMetrics":[]`: "EOF",
	} {
		if _, _, err := AppendFromJSON(nil, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
	if _, unknown, err := AppendFromJSON(nil, []byte("\uFEFF\r\n{\"metrics\": [1], \"more\": 2}\r\n")); unknown != "metrics" || err != nil {
		t.Errorf("the unknown member is %q (%v)", unknown, err)
	}
}
