// Package otel decides the names, descriptors, instances and labels that
// OpenTelemetry's metrics have in PCP.
package otel
