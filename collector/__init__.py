"""OTLP in, traces out: receivers, span storage, dialect readers, the trace model and search."""
