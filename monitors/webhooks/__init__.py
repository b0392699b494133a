"""Alerts sent to other systems."""
