"""What most scenarios share: monitors and steady traffic while the faults happen, and the audit afterwards."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faults.audit import audit
from benchmarks.faults.exporters import Exporters
from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import await_idle, gauges
from benchmarks.faults.scoring import MONITORS, add_judge, add_monitors, paid_twice
from benchmarks.waiting import PATIENCE_SECONDS, wait_until
from tests.support.model_server import ModelServer

_TRACES_A_SECOND = 10
_ANSWER_SECONDS = 0.4
_RAISED = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+(.*)")


@dataclass(frozen=True)
class Plan:
    folder: Path
    seed: int = 1
    kills: int = 50
    seconds: float = 30  # how long a lasting fault lasts
    monitors: Sequence[str] = tuple(MONITORS)


@contextmanager
def under_traffic(
    plan: Plan, findings: Findings, collectors: Sequence[Node], workers: Sequence[Node] = ()
) -> Iterator[tuple[Exporters, Callable[[], None]]]:
    """Also yields a function that waits until the judge is at work. The block must leave the nodes running."""
    nodes, first = [*collectors, *workers], collectors[0]
    for node in nodes:
        node.await_ready()
    with ModelServer() as model:
        add_judge(first, model, _ANSWER_SECONDS)
        add_monitors(first, plan.monitors)

        def await_judging() -> None:
            before = len(model.calls)
            wait_until(lambda: "judge" not in plan.monitors or len(model.calls) > before, "a judge's call")

        with Exporters(collectors, plan.seed, _TRACES_A_SECOND) as exporters:
            await_judging()
            yield exporters, await_judging
            ended = time.monotonic()
            exporters.finish(PATIENCE_SECONDS)
        for node in nodes:
            node.await_ready()
        await_idle(first)
        findings.figures |= {
            "seconds to catch up": round(time.monotonic() - ended, 1),
            "traces": len(exporters.turns),
            "spans": sum(len(turn.span_ids()) for turn in exporters.turns),
            "requests": dict(Counter(attempt.outcome for attempt in exporters.attempts)),
            "results": int(gauges(first)["results"]),
            "judge calls": len(model.calls),
            "judge calls paid twice": paid_twice(model),
        }
    findings.violations += audit(first, exporters.turns)


def stop_all(findings: Findings, nodes: Sequence[Node]) -> None:
    findings.aim("seconds to stop", max(node.stop() for node in nodes), most=10)
    wait_until(lambda: not any(node.survivors() for node in nodes), "children to end with their servers", 0.1)
    raised = (error[:120] for node in nodes for error in _RAISED.findall(node.log.read_text()))
    findings.figures["tracebacks in the logs"] = dict(Counter(raised))
