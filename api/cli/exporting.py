"""Print a monitor's results as CSV or JSON Lines."""

import sys
from typing import Any

from tracegrade.api.cli.connection import rest_api
from tracegrade.api.cli.output import printable
from tracegrade.monitors.exports.formats import Format, formatted


def print_results(server: str, monitor: str, format: Format, **query: Any) -> None:
    with rest_api(server) as api:
        for chunk in formatted(api.items("monitors", monitor, "scores", **query), format):
            if sys.stdout.isatty():
                print(*map(printable, chunk.splitlines()), sep="\n")
            else:
                sys.stdout.buffer.write(chunk.encode())
