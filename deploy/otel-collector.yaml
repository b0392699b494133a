# An OpenTelemetry Collector that sends everything to your present backend, and to Tracegrade as well.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 80, spike_limit_percentage: 20}
  # Well under the 6 s of quiet after which Tracegrade takes a trace to be finished.
  batch: {timeout: 500ms, send_batch_size: 512, send_batch_max_size: 1024}

exporters:
  otlphttp/tracegrade:
    endpoint: ${env:TRACEGRADE_SERVER}
    headers:
      authorization: Bearer ${env:TRACEGRADE_INGEST_KEY}
    compression: gzip
    retry_on_failure: {max_elapsed_time: 30m}
    # Its own queue, so that Tracegrade being down does not hold up the other backend.
    sending_queue: {queue_size: 2000}
  otlphttp/backend:
    endpoint: ${env:BACKEND_OTLP_ENDPOINT}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/tracegrade, otlphttp/backend]
    # Some instrumentations send what was said as log records. Tracegrade keeps those, and drops the rest.
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/tracegrade, otlphttp/backend]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/backend]
