"""The commands that list what the server holds."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer

from tracegrade.api.cli import columns
from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.options import DEFAULT_SERVER, AsJson, Limit, MonitorName, ServerUrl, option
from tracegrade.api.cli.output import Column, print_json, print_list, printable

commands = typer.Typer()

Since = Annotated[str | None, option("Traces that started then or later, such as 2027-01-31T09:00:00Z.", "TIME")]
Until = Annotated[str | None, option("Traces that started before then.", "TIME")]
Passed = Annotated[bool | None, typer.Option("--passed/--failed", help="By the verdict.", show_default=False)]
LimitOrAll = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most to list.", show_default="all")]


def show_list(route: Sequence[str], shown: Sequence[Column], server: str, as_json: bool, **query: Any) -> None:
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        print_list(api.items(*route, **query), shown, as_json)


@commands.command()
def traces(
    context: typer.Context,
    service: Annotated[str | None, option("Any service with a span in the trace.")] = None,
    version: Annotated[str | None, option("The service's version.", "VERSION")] = None,
    environment: Annotated[str | None, option("Where it is deployed.")] = None,
    session_id: Annotated[str | None, option("The conversation.", "ID")] = None,
    user_id: Annotated[str | None, option("The user.", "ID")] = None,
    agent: Annotated[str | None, option("An agent that ran.")] = None,
    tool: Annotated[str | None, option("A tool that was called.")] = None,
    error: Annotated[bool | None, typer.Option(help="Whether the run failed.", show_default=False)] = None,
    q: Annotated[str | None, typer.Option("--q", "-q", metavar="WORDS", help="In the input or output.")] = None,
    attr: Annotated[list[str] | None, option("An application's own attribute. May be repeated.", "NAME=VALUE")] = None,
    max_score: Annotated[float | None, option("An overall score of at most this.", "SCORE")] = None,
    passed: Passed = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """List traces, newest first."""
    query = {name: value for name, value in context.params.items() if name != "attr"}
    for pair in attr or ():
        name, equals, value = pair.partition("=")
        if not (name and equals) or query.setdefault(f"attr.{name}", value) != value:
            raise CommandError("--attr: Give NAME=VALUE, with one value for each name.", exit_code=2)
    show_list(["traces"], columns.TRACES, **query)


@commands.command()
def monitors(limit: LimitOrAll = None, as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List monitors, with last run, budget and provider health."""
    show_list(["monitors"], columns.MONITORS, server, as_json, limit=limit)


@commands.command()
def evaluators(limit: LimitOrAll = None, as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List built-in and custom evaluators."""
    show_list(["evaluators"], columns.EVALUATORS, server, as_json, limit=limit)


@commands.command()
def providers(limit: LimitOrAll = None, as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List providers, with their prices and health."""
    show_list(["providers"], columns.PROVIDERS, server, as_json, limit=limit)


@commands.command()
def runs(monitor: MonitorName, limit: Limit = 50, as_json: AsJson = False, server: ServerUrl = DEFAULT_SERVER) -> None:
    """List a monitor's runs, newest first."""
    show_list(["monitors", monitor, "runs"], columns.RUNS, server, as_json, limit=limit)


@commands.command()
def scores(
    context: typer.Context,
    monitor: Annotated[str | None, typer.Argument(metavar="[MONITOR]", show_default=False)] = None,
    trace: Annotated[str | None, option("In place of a monitor: all the results of one trace.", "ID")] = None,
    wait: Annotated[float | None, option("With --trace: how long to wait until it is scored.", "SECONDS")] = None,
    evaluator: Annotated[str | None, option("By its name in the monitor.")] = None,
    status: Annotated[str | None, option("scored, skipped or error.", "STATUS")] = None,
    reason: Annotated[str | None, option("Of a skip or an error, such as no_tool_calls.", "CODE")] = None,
    passed: Passed = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most to list.", show_default="50")] = None,
    format: Annotated[Literal["csv", "jsonl"] | None, option("Export all of them, or --limit.", "csv|jsonl")] = None,
    as_json: AsJson = False,
    server: ServerUrl = DEFAULT_SERVER,
) -> None:
    """List the results of a monitor, or of one trace."""
    filters = {name: context.params[name] for name in ("evaluator", "status", "reason", "passed", "since", "until")}
    if format and (as_json or trace or wait or not monitor):
        raise CommandError("--format: Give it with MONITOR, and without --json or --trace.", exit_code=2)
    if format and monitor:
        from tracegrade.api.cli.exporting import print_results

        print_results(server, monitor, format, limit=limit, **filters)
    elif monitor and trace is None and wait is None:
        limit = limit or 50
        show_list(["monitors", monitor, "scores"], columns.MONITOR_RESULTS, server, as_json, limit=limit, **filters)
    elif trace and monitor is None and set(filters.values()) == {None}:
        _show_trace_scores(server, trace, wait, as_json)
    else:
        raise CommandError("Give either MONITOR, with any filters, or --trace ID, with any --wait.", exit_code=2)


def _show_trace_scores(server: str, trace_id: str, wait: float | None, as_json: bool) -> None:
    from tracegrade.api.cli.connection import rest_api

    with rest_api(server) as api:
        found = api.get("traces", trace_id, "scores", wait=wait)
    if as_json:
        print_json(found)
    else:
        of_other_turns = [result for result in found["conversation"] if result not in found["items"]]
        print_list(found["items"] + of_other_turns, columns.TRACE_RESULTS)
        for monitor in found["monitors"]:
            if monitor["explanation"]:
                typer.echo(printable(f"{monitor['name']} ({monitor['state']}): {monitor['explanation']}"), err=True)
        verdict = "passed" if found["passed"] else "failed"
        overall = "no score" if found["score"] is None else f"score {found['score']:.2f}, {verdict}"
        typer.echo(f"{found['state'].capitalize()}: {overall}.", err=True)
    if wait and found["state"] != "done":
        raise CommandError(f"The trace was not scored within {wait:g} s.")
