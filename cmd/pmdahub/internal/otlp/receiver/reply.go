package receiver

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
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

// grpcCodes has gRPC's code for each refusal. Senders retry only "unavailable".
var grpcCodes = map[int]string{
	http.StatusBadRequest:            "3",  // invalid argument
	http.StatusForbidden:             "7",  // permission denied
	http.StatusRequestEntityTooLarge: "8",  // resource exhausted
	http.StatusNotFound:              "12", // unimplemented
	http.StatusMethodNotAllowed:      "12",
	http.StatusUnsupportedMediaType:  "12",
	http.StatusTooManyRequests:       "14", // unavailable
	http.StatusServiceUnavailable:    "14",
	http.StatusUnauthorized:          "16", // unauthenticated
}

// writeRefusal sends a google.rpc.Status, whose field 2 is the message. gRPC has it in headers.
func writeRefusal(w http.ResponseWriter, enc encoding, r *refusal) {
	text := strings.ToValidUTF8(r.text, "?")
	if enc == grpcEncoding {
		setGRPCHeaders(w)
		w.Header().Set("Grpc-Status", grpcCodes[r.status])
		w.Header().Set("Grpc-Message", url.PathEscape(text))
		return
	}
	switch r.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", retryAfter)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	}
	if enc == jsonEncoding {
		write(w, enc, r.status, fmt.Appendf(nil, `{"message":%s}`, quote(text)))
	} else {
		write(w, protobufEncoding, r.status, appendField(nil, 2, []byte(text)))
	}
}

// writeOutcome sends an ExportMetricsServiceResponse. Its field 1 is the partial
// success, in which 1 is the count of rejected points and 2 is the message.
func writeOutcome(w http.ResponseWriter, enc encoding, o Outcome) {
	var body []byte
	switch text := strings.ToValidUTF8(strings.Join(o.Messages, "; "), "?"); {
	case enc == jsonEncoding && text == "":
		body = []byte("{}")
	case enc == jsonEncoding:
		body = fmt.Appendf(nil, `{"partialSuccess":{"rejectedDataPoints":"%d","errorMessage":%s}}`, o.Rejected, quote(text))
	case text != "":
		count := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(o.Rejected))
		body = appendField(nil, 1, appendField(count, 2, []byte(text)))
	}
	if enc != grpcEncoding {
		write(w, enc, http.StatusOK, body)
		return
	}
	setGRPCHeaders(w)
	w.Header().Set("Trailer", "Grpc-Status")
	_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)) // as in write
	w.Header().Set("Grpc-Status", "0")
}

func setGRPCHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", string(grpcEncoding))
	w.Header().Set("Grpc-Accept-Encoding", "gzip")
	w.Header()["Content-Length"] = nil // Some clients stop reading at that length, before the status.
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
