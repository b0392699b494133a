"""Run a suite from its file to its exit code."""

import asyncio
import os
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tracegrade.api.cli.applying import apply_definitions
from tracegrade.api.cli.connection import Api, Refused, rest_api
from tracegrade.api.cli.failure import CommandError
from tracegrade.api.cli.own_server import own_server, suite_data_dir
from tracegrade.evaluators.rules.wording import counted
from tracegrade.store.yaml_files import YamlError
from tracegrade.suites.evalsets.model import Evalset
from tracegrade.suites.plan import RunPlan
from tracegrade.suites.replay.git import current_commit
from tracegrade.suites.replay.running import Grader, Trials, plan_trials, replay_suite
from tracegrade.suites.replay.suite import Case, Suite, read_suite, suite_name_in
from tracegrade.suites.replayed import Replayed
from tracegrade.suites.reports import html_page, junit_xml, print_report
from tracegrade.suites.reports.report import Report

_WRONG_CALL = 2
_NOT_EVALUATED = 3
_FORMS: dict[str, Callable[[Report], bytes]] = {
    "junit": junit_xml,
    "json": lambda report: report.model_dump_json(indent=2).encode(),
    "html": lambda report: html_page(report).encode(),
}


@dataclass(frozen=True)
class Choice:
    threads: Sequence[str]
    tags: Sequence[str]
    trials: int | None


@dataclass(frozen=True)
class Where:
    server: str | None
    port: int | None
    grpc_port: int | None
    data_dir: Path | None


def suite_name(path: Path) -> str:
    with _exit_codes():
        return suite_name_in(path)


def run_suite(path: Path, choice: Choice, where: Where, reports: Mapping[str, Path]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _exit_codes():
        suite = read_suite(path)
        for target in reports.values():
            _write(target, b"")  # now, so that a wrong path costs no run, and no earlier report is taken for this one
        with _collector(suite, where) as (api, environment):
            cases = suite.cases(_stored_evalset(api, suite))
            chosen = _chosen(cases, choice)
            trials = plan_trials(chosen, choice.trials or suite.settings.trials)
            run_id = _begin(api, suite, trials, is_partial=len(chosen) < len(cases))
            with suppress(KeyboardInterrupt, asyncio.CancelledError):
                asyncio.run(_replay(api, run_id, suite, trials, environment))
            report = Report.model_validate(api.post("suite-runs", run_id, "finish"))
        for form, target in reports.items():
            _write(target, _FORMS[form](report))
        print_report(report)
        return report.exit_code


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Only a verdict may end in 1."""
    try:
        yield
    except YamlError as error:
        raise CommandError(*error.args, exit_code=_WRONG_CALL) from None
    except CommandError as error:
        raise CommandError(
            *error.args, exit_code=_WRONG_CALL if error.exit_code == _WRONG_CALL else _NOT_EVALUATED
        ) from None
    except Exception:
        traceback.print_exc()
        raise CommandError("This is a fault in Tracegrade.", exit_code=_NOT_EVALUATED) from None


@contextmanager
def _collector(suite: Suite, where: Where) -> Iterator[tuple[Api, dict[str, str]]]:
    """The server's API, and the environment in which the agent exports to it."""
    environment = {"OTEL_BSP_SCHEDULE_DELAY": "200", "OTEL_BLRP_SCHEDULE_DELAY": "200", **os.environ}
    for secret in ("API_KEY", "ADMIN_KEY", "SECRET_KEY", "DATABASE_URL"):  # an agent can repeat its environment
        environment.pop(f"TRACEGRADE_{secret}", None)
    options = {"--port": where.port, "--grpc-port": where.grpc_port, "--data-dir": where.data_dir}
    if where.server:
        if given := [name for name, value in options.items() if value is not None]:
            mend = "Leave it out, or else --server and TRACEGRADE_SERVER."
            raise CommandError(f"{given[0]} is for a server of the suite's own. {mend}", exit_code=_WRONG_CALL)
        with rest_api(where.server) as api:
            yield api, {"OTEL_EXPORTER_OTLP_ENDPOINT": api.url, **environment}
        return
    if where.data_dir is None:
        options["--data-dir"] = suite_data_dir(suite.folder, suite.settings.name)
    words = [word for name, value in options.items() if value is not None for word in (name, str(value))]
    with own_server(words) as own, rest_api(own.url) as api:
        if suite.settings.definitions:
            try:
                apply_definitions(api, suite.folder / suite.settings.definitions)
            except CommandError as error:
                raise CommandError(*error.args, exit_code=_WRONG_CALL) from None
        for signal_name in ("TRACES", "LOGS"):  # they would win over ours
            environment.pop(f"OTEL_EXPORTER_OTLP_{signal_name}_ENDPOINT", None)
        is_grpc = environment.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc"
        yield api, environment | {"OTEL_EXPORTER_OTLP_ENDPOINT": own.grpc_url if is_grpc else own.url}


def _stored_evalset(api: Api, suite: Suite) -> Evalset | None:
    if (name := suite.stored_evalset) is None:
        return None
    try:
        return Evalset.model_validate(api.get("evalsets", name))
    except Refused as refused:
        if refused.status != 404:
            raise
        mend = "Name a file beside the suite, or give the --server that stores it."
        raise suite.fault("evalset", f"'{name}' is neither a file nor a stored evalset. {mend}") from None


def _chosen(cases: list[Case], choice: Choice) -> list[Case]:
    ids, tags = {case.thread.id for case in cases}, {tag for case in cases for tag in case.thread.tags}
    for name, wanted, known in (("--thread", choice.threads, ids), ("--tag", choice.tags, tags)):
        if unknown := sorted(set(wanted) - known):
            raise CommandError(f"{name}: No thread has '{unknown[0]}'.", exit_code=_WRONG_CALL)
    if not cases:
        raise CommandError("The suite has no threads, so nothing was checked.")
    if not (choice.threads or choice.tags):
        return cases
    return [case for case in cases if case.thread.id in choice.threads or set(case.thread.tags) & set(choice.tags)]


def _begin(api: Api, suite: Suite, trials: Trials, is_partial: bool) -> int:
    lists = suite.evaluator_lists([case for case, planned in trials if planned.trial == 1])
    plan = RunPlan(
        suite=suite.settings.name,
        commit=current_commit(suite.folder),
        gates=suite.settings.min_pass_rate,
        is_partial=is_partial,
        evaluators=[uses for _, uses in lists],
        trials=[planned for _, planned in trials],
    )
    try:
        return int(api.post("suite-runs", body=plan.model_dump(mode="json"))["id"])
    except Refused as refused:
        for field, message in refused.errors:
            if field.startswith("evaluators["):
                index, _, rest = field.removeprefix("evaluators[").partition("]")
                raise suite.fault(lists[int(index)][0] + rest, message) from None
        raise


async def _replay(api: Api, run_id: int, suite: Suite, trials: Trials, environment: Mapping[str, str]) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    with _progress(len(trials)) as advance:
        async with api.waiting_posts() as post:

            async def grade(replayed: Replayed) -> None:
                advance((await post("suite-runs", run_id, "trials", body=replayed.model_dump(mode="json")))["status"])

            async def last_answer(replayed: Replayed) -> Any:
                return (await post("suite-runs", run_id, "answer", body=replayed.model_dump(mode="json")))["answer"]

            await replay_suite(suite, trials, environment, Grader(grade, last_answer))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[str], None]]:
    """A bar on a terminal. In a log, a line for each tenth."""
    console, counts = Console(stderr=True), Counter[str]()
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=total)
        if not console.is_terminal:
            print(f"Replaying {counted(total, 'trial')}.", file=sys.stderr)

        def advance(status: str) -> None:
            counts[status] += 1
            done, so_far = counts.total(), ", ".join(f"{count:,} {name}" for name, count in counts.items())
            progress.update(task, advance=1, description=so_far)
            if not console.is_terminal and done * 10 // total > (done - 1) * 10 // total:
                print(f"{done:,}/{total:,}: {so_far}", file=sys.stderr)

        yield advance


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}.", exit_code=_WRONG_CALL) from None
