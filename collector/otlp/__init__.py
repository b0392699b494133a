"""The OTLP protocol: its encodings, transports and files."""
