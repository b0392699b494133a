"""The whole schema, for Alembic. Importing a package's tables adds them to the shared metadata."""

from tracegrade.monitors.tables import monitors

metadata = monitors.metadata
