package otlp

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// An encoding is a media type that OTLP/HTTP has.
type encoding string

const (
	protobufEncoding encoding = "application/x-protobuf"
	jsonEncoding     encoding = "application/json"
)

var (
	errTooLarge = refuse(http.StatusRequestEntityTooLarge, "the request has over %d MiB; send smaller batches", maxBody>>20)
	errTooMany  = refuse(http.StatusRequestEntityTooLarge, "the request has over %d messages; send smaller batches", maxElements)
)

func gunzip(body []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(r, maxBody+1))
	}
	switch {
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the body is not gzip: %v", err)
	case len(body) > maxBody:
		return nil, errTooLarge
	}
	return body, nil
}

// decode reads an ExportMetricsServiceRequest. MetricsData has the same fields,
// and its package does not link gRPC. The hexadecimal ids of JSON pass for
// base64, and come out wrong, but only exemplars have them.
func decode(body []byte, enc encoding) (*metricspb.MetricsData, error) {
	var data metricspb.MetricsData
	if tooManyElements(body, enc) {
		return nil, errTooMany
	}
	var err error
	if enc == jsonEncoding {
		err = protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxNesting}.Unmarshal(body, &data)
	} else {
		err = proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxNesting}.Unmarshal(body, &data)
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body is not an OTLP request for metrics in %s, or is nested over %d deep: %.300v", enc, maxNesting, err)
	}
	return &data, nil
}

// numbersPerElement is how many numbers in a list take the memory of one message.
const numbersPerElement = 8

// tooManyElements guards the decoder, which makes a hundred bytes of each
// message that took two.
func tooManyElements(body []byte, enc encoding) bool {
	if enc == jsonEncoding {
		return bytes.Count(body, []byte("{"))+bytes.Count(body, []byte(","))/numbersPerElement > maxElements
	}
	return len(body) > 2*maxElements && countElements(body, (*metricspb.MetricsData)(nil).ProtoReflect().Descriptor(), maxNesting) > maxElements
}

// countElements counts as far as the decoder would get, and stops at the limit.
func countElements(message []byte, typ protoreflect.MessageDescriptor, depth int) int {
	count, numbers := 1, 0
	for len(message) > 0 && depth > 0 && count <= maxElements {
		number, wireType, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			break
		}
		size := protowire.ConsumeFieldValue(number, wireType, message[tagSize:])
		if size < 0 {
			break
		}
		value := message[tagSize : tagSize+size]
		message = message[tagSize+size:]
		switch field := typ.Fields().ByNumber(number); {
		case field == nil:
		case field.Message() != nil && wireType == protowire.BytesType:
			inner, _ := protowire.ConsumeBytes(value)
			count += countElements(inner, field.Message(), depth-1)
		case field.IsList() && field.Kind() == protoreflect.Uint64Kind:
			numbers += size // Each may take a single byte.
		}
	}
	return count + numbers/numbersPerElement
}
