"""The options that several commands share."""

from typing import Annotated, Any

import typer

DEFAULT_SERVER = "http://127.0.0.1:4318"

ServerUrl = Annotated[str, typer.Option(envvar="TRACEGRADE_SERVER", metavar="URL", help="The running server.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with every field.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="The most to list.")]
MonitorName = Annotated[str, typer.Argument(metavar="MONITOR", show_default=False)]


def option(description: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False)
