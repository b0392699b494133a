"""The commands that keep providers, evaluators, monitors and webhooks in a file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, ServerUrl
from tracegrade.api.cli.output import print_json

commands = typer.Typer()


@commands.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change, and at what cost.")] = False,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Create or update what a YAML file defines."""
    from tracegrade.api.cli.applying import apply_file, print_changes

    applied = apply_file(file, server, dry_run)
    if as_json:
        print_json(applied)
    else:
        print_changes(applied)


@commands.command()
def export(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="By default, standard output.")] = None,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Write providers, evaluators, monitors and webhooks as YAML."""
    from tracegrade.api.cli.configuration_file import configuration_text
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        content = configuration_text(api.get("export")).encode()
    if file is None:
        sys.stdout.buffer.write(content)
        return
    try:
        file.write_bytes(content)
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}.") from None
