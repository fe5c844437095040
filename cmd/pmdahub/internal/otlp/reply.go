package otlp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// retryAfter is the seconds that a sender is asked to wait when the hub is busy.
const retryAfter = "1"

// A refusal is why none of a request was taken.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// The replies are put together here, since their generated packages would link gRPC.

// writeRefusal sends a google.rpc.Status, whose field 2 is the message.
func writeRefusal(w http.ResponseWriter, enc encoding, r *refusal) {
	switch r.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", retryAfter)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	}
	text := strings.ToValidUTF8(r.text, "?")
	if enc == jsonEncoding {
		write(w, enc, r.status, fmt.Appendf(nil, `{"message":%s}`, quote(text)))
	} else {
		write(w, enc, r.status, appendField(nil, 2, []byte(text)))
	}
}

// writeOutcome sends an ExportMetricsServiceResponse. Its field 1 is the partial
// success, in which 1 is the count of rejected points and 2 is the message.
func writeOutcome(w http.ResponseWriter, enc encoding, o outcome) {
	lines := o.warnings
	if o.reason != nil {
		lines = append([]string{o.reason.Error()}, lines...)
	}
	var body []byte
	switch text := strings.ToValidUTF8(strings.Join(lines, "; "), "?"); {
	case enc == jsonEncoding && text == "":
		body = []byte("{}")
	case enc == jsonEncoding:
		body = fmt.Appendf(nil, `{"partialSuccess":{"rejectedDataPoints":"%d","errorMessage":%s}}`, o.rejected, quote(text))
	case text != "":
		count := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(o.rejected))
		body = appendField(nil, 1, appendField(count, 2, []byte(text)))
	}
	write(w, enc, http.StatusOK, body)
}

func appendField(dst []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return quoted
}

func write(w http.ResponseWriter, enc encoding, status int, body []byte) {
	w.Header().Set("Content-Type", string(enc))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A sender that has gone will retry, which does no harm.
}
