"""The whole schema, for Alembic. Importing a package's tables adds them to the shared metadata."""

from tracegrade.api.access import tables as _access  # noqa: F401
from tracegrade.monitors.alerts import tables as _alerts  # noqa: F401
from tracegrade.monitors.calibration import tables as _labels  # noqa: F401
from tracegrade.monitors.drift import tables as _drift  # noqa: F401
from tracegrade.monitors.exports import tables as _exports  # noqa: F401
from tracegrade.monitors.feedback import tables as _feedback  # noqa: F401
from tracegrade.monitors.retention import tables as _erasures  # noqa: F401
from tracegrade.monitors.tables import monitors
from tracegrade.monitors.webhooks import tables as _webhooks  # noqa: F401
from tracegrade.suites import tables as _suite_runs  # noqa: F401
from tracegrade.suites.evalsets import tables as _evalsets  # noqa: F401

metadata = monitors.metadata
