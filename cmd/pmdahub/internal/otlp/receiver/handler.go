package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/quota"
)

const (
	httpPath = "/v1/metrics"
	grpcPath = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"
)

// An encoding is a media type that OTLP has.
type encoding string

const (
	protobufEncoding encoding = "application/x-protobuf"
	jsonEncoding     encoding = "application/json"
	grpcEncoding     encoding = "application/grpc"
)

var (
	errBusy    = refuse(http.StatusServiceUnavailable, "the hub is busy with other requests")
	errTooMany = refuse(http.StatusRequestEntityTooLarge, "the request has over %d points; send smaller batches", maxPoints)
)

// A handler is safe for concurrent use.
type handler struct {
	*Receiver
	decoding chan struct{} // holds a token for each request that is being decoded or applied
	stopping context.Context
}

// A request is one that is being answered.
type request struct {
	*http.Request
	conn     *connection
	encoding encoding
}

func (h *handler) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	mediaType, _, _ := mime.ParseMediaType(incoming.Header.Get("Content-Type"))
	r := request{incoming, incoming.Context().Value(connectionKey{}).(*connection), encoding(mediaType)}
	if r.encoding == grpcEncoding+"+proto" {
		r.encoding = grpcEncoding
	}
	var result Outcome
	err := h.admit(r.Request, r.conn)
	if err != nil {
		w.Header().Set("Connection", "close") // A stranger gets to hold no connection.
	} else if err = r.check(); err != nil {
		// A sender that is cut off while it writes would retry, and never see the answer.
		_, _ = io.CopyN(io.Discard, r.Body, maxBody)
	} else {
		result, err = h.receive(r)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		h.Log.Warn("OTLP request refused: "+http.StatusText(refused.status), slog.String("from", r.conn.who()), err)
		writeRefusal(w, r.encoding, refused)
		return
	}
	writeOutcome(w, r.encoding, result)
}

func (r request) check() error {
	path := httpPath
	if r.encoding == grpcEncoding {
		path = grpcPath
	}
	switch coding := r.compression(); {
	case r.URL.Path != path:
		return refuse(http.StatusNotFound, "the hub takes only metrics, at %s; for traces and logs, set OTEL_TRACES_EXPORTER and OTEL_LOGS_EXPORTER to none", path)
	case r.Method != http.MethodPost:
		return refuse(http.StatusMethodNotAllowed, "the method must be POST")
	case r.encoding != protobufEncoding && r.encoding != jsonEncoding && r.encoding != grpcEncoding:
		return refuse(http.StatusUnsupportedMediaType, "Content-Type must be %s or %s", protobufEncoding, jsonEncoding)
	case coding != "" && coding != "identity" && coding != "gzip":
		return refuse(http.StatusUnsupportedMediaType, "the compression must be gzip, or none")
	}
	return nil
}

func (r request) compression() string {
	if r.encoding == grpcEncoding {
		return strings.ToLower(r.Header.Get("Grpc-Encoding"))
	}
	return strings.ToLower(r.Header.Get("Content-Encoding"))
}

// receive reads and applies a request. Its error is a refusal.
func (h *handler) receive(r request) (Outcome, error) {
	if r.ContentLength > maxBody {
		return Outcome{}, errTooLarge
	}
	b, room := bodies.Get().(*body), r.conn.peer.quota.Child("", quota.Amount{})
	defer bodies.Put(b)
	defer room.Close()
	b.sent.Reset()
	if _, err := b.sent.ReadFrom(&meter{source: r.Body, room: room}); err != nil {
		return Outcome{}, err
	}
	// Each user waits in a line of its own first, so that one cannot hold up all others.
	deadline := time.Now().Add(queueTimeout)
	for _, line := range []chan struct{}{r.conn.peer.decoding, h.decoding} {
		if !h.enter(line, deadline) {
			return Outcome{}, errBusy
		}
		defer func() { <-line }()
	}
	plain, err := b.plain(r)
	if err != nil {
		return Outcome{}, err
	}
	var unknown string
	if r.encoding == jsonEncoding {
		b.fromJSON, unknown, err = wire.AppendFromJSON(b.fromJSON[:0], plain)
		plain = b.fromJSON
	}
	parsed, malformed := wire.Parse(plain)
	switch err = cmp.Or(err, malformed); {
	case err != nil:
		return Outcome{}, refuse(http.StatusBadRequest, "the body is not an OTLP request for metrics in %s: %.400v", r.encoding, err)
	case parsed.Points > maxPoints:
		return Outcome{}, errTooMany
	}
	push := Push{Request: parsed, UID: r.conn.uid}
	if parsed.HasDeltas {
		hash := r.conn.calls.hash(b.sent.Bytes(), plain)
		if r.ProtoMajor == 1 && r.Context().Err() != nil || r.conn.hasHungUp() {
			r.conn.calls.abandon(true)
		}
		push.Retry = r.conn.peer.retries.isRetry(hash)
	}
	result, err := h.apply(push)
	if unknown != "" && (parsed.Points == 0 || parsed.Dataless) {
		result.Messages = append(result.Messages, fmt.Sprintf("OTLP has no member %.100q, so all within it is ignored", unknown))
	}
	return result, err
}

// enter puts a token in a line. It sets a timer only if it must wait, as that may wake another thread.
func (h *handler) enter(line chan<- struct{}, deadline time.Time) bool {
	select {
	case line <- struct{}{}:
		return true
	default:
	}
	select {
	case line <- struct{}{}:
		return true
	case <-time.After(time.Until(deadline)):
	case <-h.stopping.Done():
	}
	return false
}

func (h *handler) apply(push Push) (Outcome, error) {
	switch result, err := h.Consume(push); {
	case errors.Is(err, services.ErrStopping):
		return result, refuse(http.StatusServiceUnavailable, "the hub is stopping")
	case errors.Is(err, services.ErrNotAllowed), errors.Is(err, services.ErrOwned):
		return result, refuse(http.StatusForbidden, "%v", err)
	case errors.Is(err, services.ErrName):
		return result, refuse(http.StatusBadRequest, "service.name: %v", err)
	default:
		return result, nil // A limit shows as rejected points, which are not retried.
	}
}
