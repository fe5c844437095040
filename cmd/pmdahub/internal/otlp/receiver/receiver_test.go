package receiver

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// oneDelta has members that are skipped.
const oneDelta = `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"n","sum":{"aggregationTemporality":1,"dataPoints":[
	{"asInt":1,"future":{"a":[1]},"exemplars":[{"traceId":"5B8EFFF798038103D269B633813FC60C"}]}]}}]}]}]}`

// A rig is a handler with no network, which counts the points that are no retries.
type rig struct {
	*handler
	t        *testing.T
	listener *listener
	counted  int
	outcome  Outcome
	err      error
}

// inBubble runs a test with a clock that moves only when it sleeps.
func inBubble(t *testing.T, test func(*rig)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		receiver := &Receiver{Log: ratelog.New(slog.New(slog.DiscardHandler)), UserOf: func(net.Conn) (int, error) { return 1000, nil }}
		receiver.Consume = func(p Push) (Outcome, error) {
			if !p.Retry {
				r.counted += p.Points
			}
			return r.outcome, r.err
		}
		r.handler, r.listener = &handler{Receiver: receiver, decoding: make(chan struct{}, maxDecoding), stopping: t.Context()}, newListener(nil, receiver)
		test(r)
	})
}

func (r *rig) connect(uid int) *connection {
	end, _ := net.Pipe()
	r.UserOf = func(net.Conn) (int, error) { return uid, nil }
	conn := &connection{Conn: end, socket: end, listener: r.listener}
	conn.identified.Do(conn.identify)
	return conn
}

// request has header, which is names and values in turn.
func (r *rig) request(conn *connection, body io.Reader, header ...string) *http.Request {
	req := httptest.NewRequestWithContext(withConnection(context.Background(), conn), http.MethodPost, "http://127.0.0.1:4318"+httpPath, body)
	req.Header.Set("Content-Type", string(jsonEncoding))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return req
}

func (r *rig) serve(req *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

func (r *rig) send(conn *connection, body string, header ...string) *httptest.ResponseRecorder {
	return r.serve(r.request(conn, strings.NewReader(body), header...))
}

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

func (r *rig) wantRefusal(w *httptest.ResponseRecorder, status int, text string) {
	r.t.Helper()
	var reply statuspb.Status
	if err := readReply(w, &reply); err != nil || w.Code != status || !strings.Contains(reply.GetMessage(), text) || grpcCodes[status] == "" {
		r.t.Errorf("the reply is %d %q (%v), want %d with %q", w.Code, w.Body, err, status, text)
	}
	if retry := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable; retry != (w.Header().Get("Retry-After") != "") {
		r.t.Errorf("%d has Retry-After %q", w.Code, w.Header().Get("Retry-After"))
	}
}

func TestEveryEncoding(t *testing.T) {
	inBubble(t, func(r *rig) {
		conn := r.connect(1000)
		for enc, plain := range map[encoding]string{jsonEncoding: oneDelta, protobufEncoding: asProtobuf(oneDelta) + "\xf8\x07\x01"} {
			for coding, body := range map[string]string{"": plain, "gzip": gzipped(plain)} {
				for _, r.outcome = range []Outcome{{}, {1, []string{"no room"}}} {
					r.counted = 0
					w := r.send(conn, body, "Content-Type", string(enc)+"; charset=utf-8", "Content-Encoding", coding)
					var reply collectorpb.ExportMetricsServiceResponse
					err := readReply(w, &reply)
					if p := reply.GetPartialSuccess(); err != nil || w.Code != http.StatusOK || w.Header().Get("Content-Type") != string(enc) || r.counted != 1 ||
						int(p.GetRejectedDataPoints()) != r.outcome.Rejected || p.GetErrorMessage() != strings.Join(r.outcome.Messages, "") {
						r.t.Errorf("%s %s: the reply is %d %v %q (%v)", enc, coding, w.Code, w.Header(), w.Body, err)
					}
				}
			}
		}
		r.outcome = Outcome{}
		for body, want := range map[string]string{
			`{}`: `{}`, `{"metrics":[{"name":"orders"}]}`: `no member \"metrics\"`,
			strings.Replace(oneDelta, `"metrics":[`, `"metrics":[{"intSum":{}},`, 1): `no member \"intSum\"`,
		} {
			if w := r.send(conn, body); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), want) {
				r.t.Errorf("%s gets %d %s", body, w.Code, w.Body)
			}
		}
	})
}

func TestRefusals(t *testing.T) {
	inBubble(t, func(r *rig) {
		conn := r.connect(1000)
		nested := `{"resourceMetrics":[{"resource":{"attributes":[{"value":` + strings.Repeat(`{"arrayValue":{"values":[`, 40)
		tooMany := bytes.Repeat([]byte("\x0a\x00"), maxPoints+1)
		for _, field := range []protowire.Number{5, 2, 2, 1} {
			tooMany = appendField(nil, field, tooMany)
		}
		for _, tc := range []struct {
			status     int
			text, body string
			header     []string
		}{
			{400, "not an OTLP request", "{", nil},
			{400, "not an OTLP request", "\x0a\x7f", protobufHeader},
			{400, "nested", nested, nil},
			{400, "not gzip", oneDelta, []string{"Content-Encoding", "gzip"}},
			{413, "20 MiB", strings.Repeat(" ", maxBody+1), nil},
			{413, "20 MiB", strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 1000), []string{"Content-Encoding", "gzip"}},
			{413, "points", string(tooMany), protobufHeader},
			{415, "Content-Type", oneDelta, []string{"Content-Type", "text/plain"}},
			{415, "compression", oneDelta, []string{"Content-Encoding", "zstd"}},
			{403, "web page", oneDelta, []string{"Origin", "http://127.0.0.1:4318"}},
			{403, "web page", oneDelta, []string{"Sec-Fetch-Site", "same-origin"}},
		} {
			r.wantRefusal(r.send(conn, tc.body, tc.header...), tc.status, tc.text)
		}
		for target, status := range map[string]int{
			"POST http://localhost/v1/traces": 404, "POST http://[::1]:4318/v1/logs": 404, "GET http://localhost/v1/metrics": 405,
			"OPTIONS http://localhost/v1/metrics": 405, "POST http://rebound.example/v1/metrics": 403,
		} {
			method, url, _ := strings.Cut(target, " ")
			req := httptest.NewRequestWithContext(withConnection(r.t.Context(), conn), method, url, strings.NewReader(oneDelta))
			req.Header.Set("Content-Type", string(jsonEncoding))
			r.wantRefusal(r.serve(req), status, " ")
		}
		if held := r.listener.quota.Held()[quota.Bytes]; r.counted > 0 || held != 0 {
			r.t.Errorf("refused requests have brought %d points, and hold %d bytes", r.counted, held)
		}
		for err, status := range map[error]int{services.ErrName: 400, services.ErrOwned: 403, services.ErrNotAllowed: 403, services.ErrStopping: 503} {
			r.err = err
			r.wantRefusal(r.send(conn, oneDelta), status, " ")
		}
	})
}

func TestRetriesAndTwins(t *testing.T) {
	t.Parallel()
	// Each letter is a step: send, send but give up, close the connection of a distant sender, pause, or send another request.
	for steps, want := range map[string]int{
		"ssps": 3, "scscsc": 3, "scps": 1, "scpscps": 1, "scpsps": 2, "sscpss": 3, "socps": 3,
		"gs": 1, "sg": 1, "gpsps": 2,
	} {
		t.Run(steps, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				conn := r.connect(services.TokenUser)
				r.Token = "token"
				for _, step := range steps {
					req := r.request(conn, strings.NewReader(oneDelta), "Authorization", "Bearer token")
					switch step {
					case 's':
						r.serve(req)
					case 'g':
						ctx, cancel := context.WithCancel(req.Context())
						cancel()
						r.serve(req.WithContext(ctx))
					case 'o':
						r.send(conn, strings.Replace(oneDelta, `"n"`, `"other"`, 1), "Authorization", "Bearer token")
					case 'c':
						conn.Close()
						conn = r.connect(services.TokenUser)
					case 'p':
						time.Sleep(time.Second)
					}
				}
				if r.counted != want {
					r.t.Errorf("%d are counted, want %d", r.counted, want)
				}
			})
		})
	}
}

func TestSlowAndBusySendersHoldUpNobodyElse(t *testing.T) {
	inBubble(t, func(r *rig) {
		conn, other := r.connect(1000), r.connect(1001)
		for range 3 {
			body, writer := io.Pipe()
			defer writer.Close()
			go r.serve(r.request(conn, body, protobufHeader...))
			must(writer.Write(make([]byte, maxUserBodyBytes/3)))
			synctest.Wait()
		}
		r.wantRefusal(r.send(conn, oneDelta), 429, "in progress")
		r.send(other, oneDelta)
		other.peer.decoding <- struct{}{}
		r.wantRefusal(r.send(other, oneDelta), 503, "busy")
		if r.send(r.connect(1002), oneDelta); r.counted != 2 {
			r.t.Errorf("%d requests are taken", r.counted)
		}
	})
}

func TestLimitOnConnections(t *testing.T) {
	inBubble(t, func(r *rig) {
		read := func(uid int) (*connection, error) {
			near, far := net.Pipe()
			far.Close()
			r.UserOf = func(net.Conn) (int, error) { return uid, nil }
			conn := &connection{Conn: near, socket: near, listener: r.listener}
			_, err := conn.Read(make([]byte, 1))
			return conn, err
		}
		var last *connection
		for range maxConnections {
			last, _ = read(5)
		}
		if _, err := read(5); !errors.Is(err, pcp.ErrTooBig) {
			r.t.Errorf("one too many gives %v", err)
		}
		_, otherUser := read(6)
		last.Close()
		if _, again := read(5); !errors.Is(otherUser, io.EOF) || !errors.Is(again, io.EOF) {
			r.t.Errorf("another user gets %v, and a connection in place of a closed one %v", otherUser, again)
		}
	})
}

// A pipeListener hands out connections in memory, whose deadlines follow a bubble's clock.
type pipeListener struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowRequestsAreCutOff(t *testing.T) {
	inBubble(t, func(r *rig) {
		l := pipeListener{make(chan net.Conn), r.t.Context().Done()}
		done := make(chan error)
		go func() { done <- r.Serve(r.t.Context(), l) }()
		r.t.Cleanup(func() { <-done })

		// trickle sends start at once, and then rest at a byte a second. It returns all that comes back.
		trickle := func(start, rest string) (reply string, took time.Duration) {
			client, server := net.Pipe()
			defer client.Close()
			l.conns <- server
			go func() {
				for _, err := io.WriteString(client, start); err == nil && rest != ""; rest = rest[1:] {
					time.Sleep(time.Second)
					_, err = io.WriteString(client, rest[:1])
				}
			}()
			began := time.Now()
			return string(must(io.ReadAll(client))), time.Since(began)
		}
		body := oneDelta
		head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", httpPath, jsonEncoding, len(body))

		if reply, took := trickle(head[:len(head)/2], head[len(head)/2:]+body); strings.Contains(reply, "200 OK") || took != headerTimeout {
			t.Errorf("a slow header ends after %v, with %q", took, reply)
		}
		reply, took := trickle(head, body)
		parsed, err := http.ReadResponse(bufio.NewReader(strings.NewReader(reply)), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer parsed.Body.Close()
		if parsed.StatusCode != http.StatusServiceUnavailable || parsed.Header.Get("Retry-After") == "" || !strings.Contains(reply, "to arrive") || took != bodyTimeout {
			t.Errorf("a slow body ends after %v, with %q", took, reply)
		}

		// One that is slow, but in time, is taken.
		const last = 20
		if reply, _ := trickle(head+body[:len(body)-last], body[len(body)-last:]); !strings.Contains(reply, "200 OK") || r.counted != 1 {
			t.Errorf("the reply is %q, and %d points have been taken", reply, r.counted)
		}
	})
}
