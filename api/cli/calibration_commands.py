"""The command that checks an evaluator against its labels."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, ServerUrl, option
from tracegrade.api.cli.output import print_json

commands = typer.Typer()


@commands.command()
def calibrate(
    evaluator: Annotated[str, typer.Argument(metavar="EVALUATOR", show_default=False)],
    draft: Annotated[
        Path | None,
        typer.Option("--try", metavar="FILE", exists=True, dir_okay=False, help="A draft to run on the labels."),
    ] = None,
    provider: Annotated[str | None, option("Try this provider.")] = None,
    model: Annotated[str | None, option("Try this model.")] = None,
    limit: Annotated[int | None, option("How many labels to try it on, from the latest. By default 100.", "N")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what trying would cost.")] = False,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """Check an evaluator, or a draft of it, against its labels."""
    from tracegrade.api.cli import calibrating
    from tracegrade.api.cli.connection import rest_api

    params = {name: value for name, value in (("provider", provider), ("model", model)) if value}
    if not (draft or params) and (dry_run or limit is not None):
        raise CommandError("--dry-run and --limit need something to try: --try, --provider or --model.", exit_code=2)
    with rest_api(server) as api:
        if draft or params:
            body: dict[str, Any] = {"params": params, "draft": draft and calibrating.read_draft(api, evaluator, draft)}
            body |= {} if limit is None else {"limit": limit}
            answer = calibrating.try_change(api, evaluator, body, dry_run)
        else:
            answer = api.get("evaluators", evaluator, "calibration")
    if as_json:
        print_json(answer)
    elif dry_run:
        calibrating.print_estimate(answer)
    elif draft or params:
        calibrating.print_trial(answer)
    else:
        calibrating.print_calibration(answer)
