"""Providers, evaluators, monitors and webhooks as one document."""
