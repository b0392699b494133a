"""Ten times the spans that a server can read and score, beside hundreds of long polls."""

import itertools
import math
import time
from collections import Counter
from random import Random

from benchmarks.faults.crowds import call, crowd, reading
from benchmarks.faults.exporters import REFUSED, STORED, UNANSWERED, over_grpc, over_http
from benchmarks.faults.findings import Findings
from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import await_idle, gauges, get, items
from benchmarks.faults.scoring import add_monitors
from benchmarks.faults.trial import Plan, stop_all
from benchmarks.processes import memory
from benchmarks.waiting import wait_until
from tests.support.spans import TraceBuilder

_TIMES = 10
_MARGIN = 1.2  # the senders fall behind, since they share the processor
_TRACES_A_REQUEST = 250
_SPANS_A_TRACE = 4
_CALLERS_A_SECOND = 10  # of the flood's length, so that a short one is also a small one
_BACKLOG_A_SECOND = 1000  # likewise
_MOST_MEGABYTES = 1000


class _Requests:
    """One encoded request. New trace ids cost a search and replace, which leaves the processor to the server."""

    def __init__(self, seed: int) -> None:
        self._mark = Random(seed).randbytes(8)
        self._numbers = itertools.count(1)
        self._body = b"".join(map(self._trace, range(_TRACES_A_REQUEST)))

    def next(self) -> bytes:
        return self._body.replace(self._mark, Random(next(self._numbers)).randbytes(8))

    def _trace(self, number: int) -> bytes:
        trace = TraceBuilder(time.time_ns())
        trace.id = (self._mark + number.to_bytes(8)).hex()
        agent = trace.agent()
        for name in ("sumTool", "subtractTool"):
            trace.tool(name, agent, {"a": number}, "5")
        trace.llm(agent, f"What is {number} + 3?", "It is 5.", tokens=(10, 4))
        return trace.export()


def overload(plan: Plan) -> Findings:
    findings, requests, outcomes = Findings(), _Requests(plan.seed), Counter[str]()
    callers, backlog = round(_CALLERS_A_SECOND * plan.seconds), round(_BACKLOG_A_SECOND * plan.seconds)
    with Node(plan.folder, "server", max_unread_traces=backlog) as node:
        node.await_ready()
        add_monitors(node, ["rules"])

        def send(number: int) -> str:
            return (over_http if number % 10 else over_grpc)(node, requests.next())

        def poll(number: int) -> int:
            return call(node, "GET", f"/api/v1/traces/{number + 1:032x}/scores?wait={min(plan.seconds, 10)}")

        def send_until_taken() -> None:
            wait_until(lambda: outcomes.update([outcome := send(1)]) or outcome == STORED, "an export to be taken", 0.2)

        started = time.monotonic()
        for _ in range(math.ceil(2 * backlog / _TRACES_A_REQUEST)):
            send_until_taken()
        await_idle(node)
        capacity = outcomes[STORED] / (time.monotonic() - started)  # requests a second, from export to score

        samples = []
        with (
            reading(node, findings),
            crowd(callers, 1, poll) as polled,
            crowd(callers, callers / (_MARGIN * _TIMES * capacity), send) as flood,
        ):
            started = time.monotonic()
            while time.monotonic() - started < plan.seconds:
                samples.append((memory([node.process]) / 10**6, gauges(node)["unread_traces"]))
                time.sleep(0.5)
            offered = len(flood) / (time.monotonic() - started)
        ended = time.monotonic()
        outcomes.update(flood)
        send_until_taken()
        await_idle(node)

        findings.figures |= {
            "capacity, spans a second": round(capacity * _TRACES_A_REQUEST * _SPANS_A_TRACE),
            "requests in the flood": dict(Counter(flood)),
            "long polls at once": callers,
            "seconds to catch up": round(time.monotonic() - ended, 1),
            "memory by thirds of the flood, MB": [
                round(max(used for used, _ in samples[len(samples) * n // 3 :][: len(samples) // 3 + 1]))
                for n in range(3)
            ],
        }
        findings.aim("load offered, times capacity", offered / capacity, least=_TIMES)
        findings.aim("share of the flood refused", flood.count(REFUSED) / len(flood), least=0.5)
        findings.aim("most memory, MB", max(used for used, _ in samples), most=_MOST_MEGABYTES)
        findings.aim(f"most unread traces at a limit of {backlog}", max(each for _, each in samples), most=2 * backlog)
        findings.require(set(polled) <= {200}, f"Long polls were answered with {set(polled)}.")
        _check_counts(node, outcomes, findings)
        stop_all(findings, [node])
    return findings


def _check_counts(node: Node, outcomes: Counter[str], findings: Findings) -> None:
    """There are too many traces to fetch each, so this goes by the roll-ups."""
    [service] = items(node, "/services")
    least, most = (_TRACES_A_REQUEST * count for count in (outcomes[STORED], outcomes[STORED] + outcomes[UNANSWERED]))
    findings.figures["traces"] = traces = service["traces"]
    findings.require(least <= traces <= most, f"{least} traces were acknowledged, and {traces} are stored.")
    findings.require(service["spans"] == traces * _SPANS_A_TRACE, f"{traces} traces have {service['spans']} spans.")
    for each in get(node, "/monitors/rules/summary")["evaluators"]:
        findings.require(each["scored"] == traces, f"{each['name']} scored {each['scored']} of {traces} traces.")
