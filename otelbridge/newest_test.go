//go:build newest

package otelbridge_test

import "go.opentelemetry.io/otel/attribute"

// scripts/dependencies sets the build tag when it tests with the newest OpenTelemetry.
func init() {
	newerValues = []attribute.Value{
		attribute.SliceValue(attribute.IntValue(1)), attribute.SliceValue(attribute.StringValue("1")), attribute.ByteSliceValue([]byte("1")),
		attribute.MapValue(attribute.Int("k", 1)), attribute.MapValue(attribute.String("k", "1")),
	}
}
