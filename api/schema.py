"""The whole schema, for Alembic. Importing a package's tables adds them to the shared metadata."""

from tracegrade.monitors.tables import monitors
from tracegrade.suites.evalsets import tables as _evalsets  # noqa: F401

metadata = monitors.metadata
