"""Sending to other systems, as webhooks and export destinations both do."""
