// Package collector tests the hub with a real OpenTelemetry Collector on real servers,
// and against the release that it upgrades.
package collector
