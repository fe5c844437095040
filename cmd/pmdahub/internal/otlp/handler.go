package otlp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"os"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
)

const metricsPath = "/v1/metrics"

var (
	errBodies = refuse(http.StatusTooManyRequests, "too many bytes of requests are in progress")
	errBusy   = refuse(http.StatusServiceUnavailable, "the hub is busy with other requests")
	errSlow   = refuse(http.StatusServiceUnavailable, "the request took over %v to arrive", bodyTimeout)
)

// A handler answers OTLP/HTTP. It is safe for concurrent use.
type handler struct {
	store    *store
	access   access
	log      *ratelog.Log
	decoding chan struct{} // holds a token for each request that is being decoded or applied
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := connectionFrom(r.Context())
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	enc := protobufEncoding
	if encoding(mediaType) == jsonEncoding {
		enc = jsonEncoding
	}
	var result outcome
	err := h.access.check(r, conn)
	if err != nil {
		w.Header().Set("Connection", "close") // A stranger gets to hold no connection.
	} else if err = checkRequest(r, mediaType); err != nil {
		// A sender that is cut off while it writes would retry, and never see the answer.
		_, _ = io.CopyN(io.Discard, r.Body, maxBody)
	} else {
		result, err = h.receive(r, enc, conn)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		h.log.Warn("OTLP request refused: "+http.StatusText(refused.status), slog.String("from", conn.who()), err)
		writeRefusal(w, enc, refused)
		return
	}
	writeOutcome(w, enc, result)
}

func checkRequest(r *http.Request, mediaType string) error {
	switch coding := contentEncoding(r); {
	case r.URL.Path != metricsPath:
		return refuse(http.StatusNotFound, "the hub takes only metrics, at %s; for traces and logs, set OTEL_TRACES_EXPORTER and OTEL_LOGS_EXPORTER to none", metricsPath)
	case r.Method != http.MethodPost:
		return refuse(http.StatusMethodNotAllowed, "the method must be POST")
	case encoding(mediaType) != protobufEncoding && encoding(mediaType) != jsonEncoding:
		return refuse(http.StatusUnsupportedMediaType, "Content-Type must be %s or %s", protobufEncoding, jsonEncoding)
	case coding != "" && coding != "identity" && coding != "gzip":
		return refuse(http.StatusUnsupportedMediaType, "Content-Encoding must be gzip, or absent")
	}
	return nil
}

func contentEncoding(r *http.Request) string {
	return strings.ToLower(r.Header.Get("Content-Encoding"))
}

// receive reads and applies a request. Its error is a refusal.
func (h *handler) receive(r *http.Request, enc encoding, conn *connection) (outcome, error) {
	if r.ContentLength > maxBody {
		return outcome{}, errTooLarge
	}
	reader := &countedReader{r: r.Body, room: &conn.peer.bodies}
	defer func() { reader.room.giveBack(reader.n) }()
	body, err := io.ReadAll(reader)
	if err != nil {
		return outcome{}, err
	}

	// Each user waits in a line of its own first, so that one cannot take every turn.
	ctx, cancel := context.WithTimeout(r.Context(), turnTimeout)
	defer cancel()
	for _, turns := range []chan struct{}{conn.peer.turn, h.decoding} {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return outcome{}, errBusy
		}
	}
	if contentEncoding(r) == "gzip" {
		if body, err = gunzip(body); err != nil {
			return outcome{}, err
		}
	}
	data, err := decode(body, enc)
	if err != nil {
		return outcome{}, err
	}
	switch result, err := h.store.take(data, conn); {
	case errors.Is(err, services.ErrNotAllowed), errors.Is(err, services.ErrOwned):
		return result, refuse(http.StatusForbidden, "%v", err)
	case errors.Is(err, services.ErrName):
		return result, refuse(http.StatusBadRequest, "service.name: %v", err)
	default:
		return result, nil // A limit shows as rejected points, which are not retried.
	}
}

// A countedReader takes room for a body as it arrives, so that a sender which is
// merely slow holds little. Its errors are refusals.
type countedReader struct {
	r    io.Reader
	room *budget
	n    int // the room taken
}

func (c *countedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	switch {
	case c.n+n > maxBody:
		return 0, errTooLarge
	case !c.room.take(n):
		return 0, errBodies
	}
	switch c.n += n; {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, errSlow
	default:
		return n, refuse(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
}
