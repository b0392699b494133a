"""Alerts: what fires and resolves them, and who is told."""
