"""Results for other systems: as files, as OTLP events, and as counts for Prometheus."""
