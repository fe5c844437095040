"""Counts each number on standard input, and exports after each. The environment sets up the SDK."""
import os
import sys

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc":
    from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
else:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

provider = MeterProvider(metric_readers=[PeriodicExportingMetricReader(OTLPMetricExporter())])
meter = provider.get_meter("test")
orders = meter.create_counter("orders")
wait = meter.create_histogram("wait", unit="s")
level = meter.create_gauge("level")
for line in sys.stdin:
    n = int(line)
    orders.add(n, {"item": "tea"})
    wait.record(n)
    level.set(n)
    provider.force_flush()
provider.shutdown()
