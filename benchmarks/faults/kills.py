"""`kill -9` at random moments: on one server with SQLite, and on a cluster whose PostgreSQL also restarts."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random

import psutil
import psycopg

from benchmarks.faults.cluster import running_cluster
from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.faults.trial import Plan, stop_all, under_traffic
from tests.support.postgres import running_postgres

_KINDS = ("server", "child", "group")
_LONGEST_CALM_SECONDS = 2
_MOMENTS = {"any": 0.2, "ready": 0.4, "judging": 0.4}  # what a kill waits for. The first may hit a start
_KILLS_A_RESTART = 6
_LONGEST_OUTAGE_SECONDS = 5
_JOB_TABLES = ("jobs", "events", "workers", "periodic_defers")


def kills(plan: Plan) -> Findings:
    findings, random = Findings(), Random(plan.seed)
    with Node(plan.folder, "server") as node:
        with under_traffic(plan, findings, [node]) as (_, await_judging):
            findings.figures["kills"] = dict(Counter(_kill_at_random(plan, random, [node], await_judging)))
        stop_all(findings, [node])
    return findings


def cluster(plan: Plan) -> Findings:
    findings, random = Findings(), Random(plan.seed)
    modes, killed, restarts, connections = itertools.cycle(("immediate", "fast")), Counter(), Counter(), 0
    with running_postgres() as postgres, running_cluster(plan.folder, url := postgres(), 2, 2) as (collectors, workers):
        with under_traffic(plan, findings, collectors, workers) as (_, await_judging):
            mostly_workers = [*collectors, *workers, *workers]
            for number, victim in enumerate(_kill_at_random(plan, random, mostly_workers, await_judging)):
                killed[victim] += 1
                connections = max(connections, _count(url, "pg_stat_activity WHERE datname = current_database()") - 1)
                if number % min(_KILLS_A_RESTART, max(plan.kills // 2, 1)) == 0:
                    for node in (*collectors, *workers):  # one that starts without its database exits
                        node.await_ready()
                    postgres.restart(mode := next(modes), random.uniform(0, min(_LONGEST_OUTAGE_SECONDS, plan.seconds)))
                    restarts[mode] += 1
        findings.figures |= {
            "kills": dict(killed),
            "database restarts": dict(restarts),
            "most connections": connections,
            "rows left in Procrastinate's tables": {name: _count(url, f"procrastinate_{name}") for name in _JOB_TABLES},
        }
        stop_all(findings, [*collectors, *workers])
    return findings


def _kill_at_random(
    plan: Plan, random: Random, nodes: Sequence[Node], await_judging: Callable[[], None]
) -> Iterator[str]:
    """Yields what it has just killed."""
    kinds = list(itertools.islice(itertools.cycle(_KINDS), plan.kills))
    random.shuffle(kinds)
    for kind in kinds:
        node, which = random.choice(nodes), random.random()
        [moment] = random.choices(list(_MOMENTS), list(_MOMENTS.values()))
        if moment != "any":
            node.await_ready()
        if moment == "judging":
            await_judging()
        time.sleep(random.uniform(0, min(_LONGEST_CALM_SECONDS, plan.seconds)))
        if kind == "child" and (children := node.children()):
            role = sorted(children)[int(which * len(children))]
            with suppress(psutil.NoSuchProcess):
                children[role].kill()
            yield f"{role} process"
        else:
            node.kill_and_start(whole_group=kind == "group")
            yield f"{node.name.partition('-')[0]} {'with its group' if kind == 'group' else 'alone'}"


def _count(url: str, rows: str) -> int:
    with psycopg.connect(url) as connection:
        [(count,)] = connection.execute(f"SELECT count(*) FROM {rows}")
    return count
