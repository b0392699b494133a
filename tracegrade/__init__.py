"""Tracegrade: an OpenTelemetry trace collector that scores AI agents."""

__version__ = "0.2.0"
