"""The work that is queued: judges, users' code, and conversations."""
