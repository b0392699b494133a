"""The REST API. A route translates HTTP, and calls one plain function."""
