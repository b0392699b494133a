"""A database that cannot be written for a while: its disk is full, or another program holds its lock."""

import errno
import resource
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
import psycopg

from benchmarks.faults.crowds import call, crowd, reading
from benchmarks.faults.exporters import REFUSED, STORED, UNANSWERED
from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.faults.trial import Plan, stop_all, under_traffic
from benchmarks.waiting import wait_until
from tests.support.postgres import running_postgres

_DISK_MEBIBYTES = 256
_WRITERS_A_SECOND_OF_OUTAGE = 10
_SLOWEST_REFUSAL_SECONDS = 10  # an exporter's timeout

Outage = Callable[[Node], AbstractContextManager[object]]


def full_disk(plan: Plan) -> Findings:
    (disk := plan.folder / "data").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_MEBIBYTES}m,mode=0700", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:  # it takes root
        return file_size_limit(plan)
    try:
        return _through(plan, "a full tmpfs", lambda _: _filled(disk))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def file_size_limit(plan: Plan) -> Findings:
    return _through(plan, "a file size limit of 0", _no_file_may_grow)


def locked_sqlite(plan: Plan) -> Findings:
    @contextmanager
    def locked(node: Node) -> Iterator[None]:
        with closing(sqlite3.connect(node.data_dir / "tracegrade.db", timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    return _through(plan, "SQLite's write lock, held by another program", locked)


def locked_postgres(plan: Plan) -> Findings:
    @contextmanager
    def locked(_node: Node) -> Iterator[None]:
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE traces, monitors IN EXCLUSIVE MODE")
            yield

    with running_postgres() as postgres:
        return _through(plan, "PostgreSQL tables, locked by another session", locked, database_url=(url := postgres()))


def _through(plan: Plan, cause: str, outage: Outage, **settings: object) -> Findings:
    findings = Findings({"cause": cause})
    with Node(plan.folder, "server", **settings) as node:
        with under_traffic(plan, findings, [node]) as (exporters, _):

            def write(_number: int) -> int:
                return call(node, "POST", "/api/v1/monitors/rules/resume")

            writers = round(_WRITERS_A_SECOND_OF_OUTAGE * plan.seconds)
            with reading(node, findings), crowd(writers, 2, write) as written:
                with outage(node):
                    began = time.monotonic()
                    time.sleep(plan.seconds)
                    wait_until(lambda: exporters.each_transport_saw(REFUSED, began), "exports to be refused")
                ended = time.monotonic()
                wait_until(lambda: exporters.each_transport_saw(STORED, ended), "exports to be taken again")
        attempts = [each for each in exporters.attempts if each.ended >= began]
        refusals = [each.ended - each.started for each in attempts if each.outcome == REFUSED]
        findings.require(UNANSWERED not in (each.outcome for each in attempts), "An export got no answer.")
        findings.require(set(written) <= {200, 503}, f"REST writes were answered with {set(written)}.")
        findings.figures[f"answers to {writers} REST writers"] = dict(Counter(written))
        findings.figures["median refusal, seconds"] = round(median(refusals), 3)
        findings.aim("slowest refusal, seconds", max(refusals), most=_SLOWEST_REFUSAL_SECONDS)
        resumed = min(each.ended for each in attempts if each.outcome == STORED and each.ended > ended)
        findings.aim("seconds to resume", resumed - ended, most=5)
        stop_all(findings, [node])
    return findings


@contextmanager
def _filled(disk: Path) -> Iterator[None]:
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file:
        try:
            for _ in range(_DISK_MEBIBYTES + 1):
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    try:
        yield
    finally:
        filler.unlink()


@contextmanager
def _no_file_may_grow(node: Node) -> Iterator[None]:
    usual, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size: int) -> None:
        node.process.rlimit(resource.RLIMIT_FSIZE, (size, ceiling))  # first, since new children inherit it
        for process in node.family():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, ceiling))

    limit(0)
    try:
        yield
    finally:
        limit(usual)
