package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
)

// asProtobuf converts JSON with the request type of OpenTelemetry's collector service.
func asProtobuf(text string) string {
	var message collectorpb.ExportMetricsServiceRequest
	must(0, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(text), &message))
	return string(must(proto.Marshal(&message)))
}

func gzipped(text string) string {
	var b strings.Builder
	w := must(gzip.NewWriterLevel(&b, gzip.BestSpeed))
	must(io.WriteString(w, text))
	must(0, w.Close())
	return b.String()
}

var protobufHeader = []string{"Content-Type", string(protobufEncoding)}

// readReply decodes a reply in the encoding that it states.
func readReply(w *httptest.ResponseRecorder, into proto.Message) error {
	if encoding(w.Header().Get("Content-Type")) == jsonEncoding {
		return protojson.Unmarshal(w.Body.Bytes(), into)
	}
	return proto.Unmarshal(w.Body.Bytes(), into)
}

func wantRefusal(t testing.TB, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	var reply statuspb.Status
	if err := readReply(w, &reply); err != nil || w.Code != status || !strings.Contains(reply.GetMessage(), text) {
		t.Errorf("the reply is %d %q (%v), want %d with %q", w.Code, w.Body, err, status, text)
	}
	if retry := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable; retry != (w.Header().Get("Retry-After") != "") {
		t.Errorf("%d has Retry-After %q", w.Code, w.Header().Get("Retry-After"))
	}
}

func TestEveryEncoding(t *testing.T) {
	inBubble(t, func(r *rig) {
		const exemplar = `"asInt":%d,"future":{"a":[1]},"exemplars":[{"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174"}]`
		n := int64(0)
		for _, enc := range []encoding{jsonEncoding, protobufEncoding} {
			for _, coding := range []string{"", "gzip"} {
				for rejected, bad := range []string{gauge("none"), counter(0, at(1, 2, 3))} {
					n++
					body := request("", gauge("g", pointJSON(0, n, "", fmt.Sprintf(exemplar, n))), bad)
					if enc == protobufEncoding {
						body = asProtobuf(body) + "\xf8\x07\x01" // an unknown field
					}
					if coding != "" {
						body = gzipped(body)
					}
					w := r.send(r.conn, body, "Content-Type", string(enc)+"; charset=utf-8", "Content-Encoding", coding)
					var reply collectorpb.ExportMetricsServiceResponse
					err := readReply(w, &reply)
					if p := reply.GetPartialSuccess(); err != nil || w.Code != http.StatusOK || w.Header().Get("Content-Type") != string(enc) ||
						p.GetRejectedDataPoints() != int64(rejected) || (p == nil) != (rejected == 0) || (p.GetErrorMessage() == "") != (rejected == 0) {
						r.t.Errorf("%s %s: the reply is %d %v %q (%v)", enc, coding, w.Code, w.Header(), w.Body, err)
					}
					r.want("g", values{"0": float64(n)})
				}
			}
		}
		r.pushOn(r.conn, "{}")
		if w := r.send(r.conn, "", protobufHeader...); w.Code != http.StatusOK || w.Body.Len() > 0 {
			r.t.Errorf("an empty request gets %d %q", w.Code, w.Body)
		}
	})
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	r := newRig(t, services.Access{})
	good := request("", gauge("g", at(0, 1, 1)))
	nested := `{"stringValue":"x"}`
	for range maxNesting {
		nested = `{"arrayValue":{"values":[` + nested + `]}}`
	}
	nested = request("", gauge("g", `{"attributes":[{"key":"k","value":`+nested+`}]}`))
	for _, tc := range []struct {
		status     int
		text, body string
		header     []string
	}{
		{400, "not an OTLP request", "{", nil},
		{400, "not an OTLP request", "\x0a\x7f", protobufHeader},
		{400, "nested", nested, nil},
		{400, "nested", asProtobuf(nested), protobufHeader},
		{400, "not gzip", good, []string{"Content-Encoding", "gzip"}},
		{400, "control", request("service.name=control", gauge("g", at(0, 1, 1))), nil},
		{413, "20 MiB", strings.Repeat(" ", maxBody+1), nil},
		{413, "20 MiB", strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 1000), []string{"Content-Encoding", "gzip"}},
		{413, "messages", `{"resourceMetrics":[` + strings.Repeat("{},", maxElements) + `{}]}`, nil},
		{413, "messages", strings.Repeat("\x0a\x00", maxElements+1), protobufHeader},
		{415, "Content-Type", good, []string{"Content-Type", "text/plain"}},
		{415, "Content-Encoding", good, []string{"Content-Encoding", "zstd"}},
		{403, "web page", good, []string{"Origin", "http://127.0.0.1:4318"}},
		{403, "web page", good, []string{"Sec-Fetch-Site", "same-origin"}},
	} {
		wantRefusal(t, r.send(r.conn, tc.body, tc.header...), tc.status, tc.text)
	}
	for target, status := range map[string]int{
		"POST http://localhost/v1/traces": 404, "POST http://[::1]:4318/v1/logs": 404, "GET http://localhost/v1/metrics": 405,
		"OPTIONS http://localhost/v1/metrics": 405, "POST http://rebound.example/v1/metrics": 403,
	} {
		method, url, _ := strings.Cut(target, " ")
		req, w := httptest.NewRequestWithContext(withConnection(t.Context(), r.conn), method, url, strings.NewReader(good)), httptest.NewRecorder()
		req.Header.Set("Content-Type", string(jsonEncoding))
		r.handler.ServeHTTP(w, req)
		wantRefusal(t, w, status, " ")
	}
	if got := r.names("hub"); len(got) > 0 || r.listener.bodies.taken != 0 {
		t.Errorf("refused requests have left the names %q, and hold %d bytes", got, r.listener.bodies.taken)
	}
}

func TestANameHasOneOwner(t *testing.T) {
	t.Parallel()
	r := newRig(t, services.Access{Allow: &services.Accounts{Users: []int{1000, 1001}}})
	r.push(gauge("g", at(0, 1, 1)))
	theirs := request("service.instance.id=a", gauge("g", at(0, 2, 2)))
	wantRefusal(t, r.send(r.connect(1001), theirs), 403, services.ErrOwned.Error())
	wantRefusal(t, r.send(r.connect(1002), theirs), 403, services.ErrNotAllowed.Error())
	r.want("g", values{"0": 1})

	// The other door joins the table in the same way.
	published := must(r.table.Join(services.Publisher{Name: "web", User: services.User{UID: 1001}}, nil))
	defer published.Leave()
	wantRefusal(t, r.send(r.conn, request("service.name=web", gauge("g", at(0, 1, 1)))), 403, services.ErrOwned.Error())
}

func TestLimitsOnSeriesAndProcesses(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.push(gauge("g", at(0, 1, 1, "k=a")))
		shop := r.handler.store.service(serviceKey{"shop", 1000})
		shop.room.limit = shop.room.taken + 1
		r.wantRejected(2, errFull, gauge("g", at(0, 2, 2, "k=b"), at(0, 2, 3, "k=c"), at(0, 2, 4, "k=a")), gauge("other", at(0, 2, 5)))
		r.want("g", values{"0::k:a": 4, "0::k:b": 2})

		for i := range maxSenders {
			r.pushOn(r.conn, request(fmt.Sprint("service.name=web service.instance.id=", i), gauge("g", at(0, 1, 1))))
		}
		wantReason := func(resource string, want error) {
			if p := r.partial(r.conn, request(resource, gauge("g", at(0, 1, 1)))); p.GetRejectedDataPoints() != 1 || !strings.Contains(p.GetErrorMessage(), want.Error()) {
				r.t.Errorf("the reply is %v, want %q", p, want)
			}
		}
		wantReason("service.name=web service.instance.id=last", errSenders)
		r.handler.store.room.limit = r.handler.store.room.taken
		wantReason("service.name=third", errFull)
	})
}

func TestSlowAndBusySendersHoldUpNobodyElse(t *testing.T) {
	inBubble(t, func(r *rig) {
		good := request("service.name=web", gauge("g", at(0, 1, 1)))
		for range 3 {
			body, feed := io.Pipe()
			defer feed.Close()
			go r.handler.ServeHTTP(httptest.NewRecorder(), func() *http.Request {
				req := httptest.NewRequestWithContext(withConnection(context.Background(), r.conn), http.MethodPost, "http://localhost"+metricsPath, body)
				req.Header.Set("Content-Type", string(protobufEncoding))
				return req
			}())
			must(feed.Write(bytes.Repeat([]byte{0}, maxUserBodyBytes/3)))
			synctest.Wait()
		}
		wantRefusal(r.t, r.send(r.conn, good), 429, "in progress")
		other := r.connect(1001)
		r.pushOn(other, good)

		other.peer.turn <- struct{}{}
		wantRefusal(r.t, r.send(other, good), 503, "busy")
		r.pushOn(r.connect(1002), request("service.name=third", gauge("g", at(0, 1, 1))))
	})
}

// FuzzPush goes from the bytes of two requests to a fetch of all that they bring.
func FuzzPush(f *testing.F) {
	seeds := []string{
		request("service.instance.id=a", counter(delta, at(1, 2, 3, "k=v")), gauge("n.g", pointJSON(0, 1, "", `"asDouble":0.5`))),
		request("", counter(cumulative, pointJSON(2, 3, "k=v", `"flags":1`), at(2, 3, 4))),
		request("", metricJSON("h", "histogram", delta, pointJSON(1, 2, "le=1", `"count":2,"sum":1,"min":0,"explicitBounds":[1],"bucketCounts":[1,1]`))),
		request("", metricJSON("h", "exponentialHistogram", delta, pointJSON(2, 3, "", `"count":2,"scale":5,"negative":{"offset":-3,"bucketCounts":[1,1]}`))),
		request("", metricJSON("s", "summary", 0, `{"quantileValues":[{"quantile":1}],"attributes":[{"key":"k","value":{"kvlistValue":{"values":[{"key":"a"}]}}}]}`)),
	}
	for i, seed := range seeds {
		next := seeds[(i+1)%len(seeds)]
		f.Add(seed, next, true)
		f.Add(asProtobuf(seed), asProtobuf(next), false)
	}
	f.Fuzz(func(t *testing.T, first, second string, isJSON bool) {
		r, header := newRig(t, services.Access{}), protobufHeader
		if isJSON {
			header = nil
		}
		for _, body := range []string{first, second, first} {
			if w := r.send(r.conn, body, header...); w.Code == http.StatusOK {
				must(0, readReply(w, new(collectorpb.ExportMetricsServiceResponse)))
			} else {
				wantRefusal(t, w, http.StatusBadRequest, " ")
			}
			for _, name := range r.names("hub") {
				r.fetch("hub." + name)
				r.labels("hub." + name)
			}
		}
	})
}
