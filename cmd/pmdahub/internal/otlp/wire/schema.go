package wire

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// A schema has those fields of a message that this package reads, by their names in JSON.
// OpenTelemetry's generated descriptors would make the program a quarter larger.
type schema []field

type field struct {
	name    string
	number  protowire.Number
	kind    kind
	list    bool
	message *schema
}

// A kind is the type of a field, as errors name it.
type kind string

const (
	objectKind      kind = "an object"
	stringKind      kind = "a string"
	bytesKind       kind = "base64"
	boolKind        kind = "true or false"
	doubleKind      kind = "a number"
	int64Kind       kind = "an integer"
	uint64Kind      kind = "an integer from 0 up"
	sint32Kind      kind = "a 32-bit integer"
	fixed64Kind     kind = "a count or a time"
	sfixed64Kind    kind = "a 64-bit integer"
	temporalityKind kind = "a temporality"
)

// ignored are the members that OTLP has, and that the hub has no use for.
var ignored = []string{"schemaUrl", "droppedAttributesCount", "exemplars", "metadata", "entityRefs"}

func scalar(name string, number protowire.Number, k kind) field {
	return field{name: name, number: number, kind: k}
}

func object(name string, number protowire.Number, s *schema) field {
	return field{name: name, number: number, kind: objectKind, message: s}
}

func list(f field) field {
	f.list = true
	return f
}

func requestSchema() *schema {
	value := new(schema)
	pair := &schema{scalar("key", 1, stringKind), object("value", 2, value)}
	*value = schema{
		scalar("stringValue", 1, stringKind), scalar("boolValue", 2, boolKind), scalar("intValue", 3, int64Kind),
		scalar("doubleValue", 4, doubleKind), scalar("bytesValue", 7, bytesKind),
		object("arrayValue", 5, &schema{list(object("values", 1, value))}),
		object("kvlistValue", 6, &schema{list(object("values", 1, pair))}),
	}
	scope := &schema{scalar("name", 1, stringKind), scalar("version", 2, stringKind), list(object("attributes", 3, pair))}
	return &schema{list(object("resourceMetrics", 1, &schema{
		object("resource", 1, &schema{list(object("attributes", 1, pair))}),
		list(object("scopeMetrics", 2, &schema{object("scope", 1, scope), list(object("metrics", 2, metricSchema(pair)))})),
	}))}
}

func metricSchema(pair *schema) *schema {
	data := func(name string, d Data, own ...field) field {
		layout := layouts[d]
		point := append(schema{
			list(object("attributes", protowire.Number(layout.attributes), pair)), scalar("flags", protowire.Number(layout.flags), uint64Kind),
			scalar("startTimeUnixNano", 2, fixed64Kind), scalar("timeUnixNano", 3, fixed64Kind),
		}, own...)
		return object(name, protowire.Number(d), &schema{
			list(object("dataPoints", 1, &point)), scalar("aggregationTemporality", 2, temporalityKind), scalar("isMonotonic", 3, boolKind),
		})
	}
	asDouble, asInt := scalar("asDouble", 4, doubleKind), scalar("asInt", 6, sfixed64Kind)
	count, sum := scalar("count", 4, fixed64Kind), scalar("sum", 5, doubleKind)
	buckets := &schema{scalar("offset", 1, sint32Kind), list(scalar("bucketCounts", 2, uint64Kind))}
	return &schema{
		scalar("name", 1, stringKind), scalar("description", 2, stringKind), scalar("unit", 3, stringKind),
		data("gauge", Gauge, asDouble, asInt),
		data("sum", Sum, asDouble, asInt),
		data("histogram", Histogram, count, sum, scalar("min", 11, doubleKind), scalar("max", 12, doubleKind),
			list(scalar("bucketCounts", 6, fixed64Kind)), list(scalar("explicitBounds", 7, doubleKind))),
		data("exponentialHistogram", ExponentialHistogram, count, sum, scalar("min", 12, doubleKind), scalar("max", 13, doubleKind),
			scalar("scale", 6, sint32Kind), scalar("zeroCount", 7, fixed64Kind), scalar("zeroThreshold", 14, doubleKind),
			object("positive", 8, buckets), object("negative", 9, buckets)),
		data("summary", Summary, count, sum,
			list(object("quantileValues", 6, &schema{scalar("quantile", 1, doubleKind), scalar("value", 2, doubleKind)}))),
	}
}

// find returns nil for a name that s lacks.
func (s schema) find(name []byte) *field {
	for i := range s {
		if s[i].name == string(name) {
			return &s[i]
		}
	}
	if i := slices.IndexFunc(s, func(f field) bool { return isSpelling(name, f.name) }); i >= 0 {
		return &s[i]
	}
	return nil
}

// isSpelling reports whether name is a field's, perhaps with underscores as protobuf has it.
func isSpelling(name []byte, field string) bool {
	return strings.EqualFold(strings.ReplaceAll(string(name), "_", ""), field)
}
