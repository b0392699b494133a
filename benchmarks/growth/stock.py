"""Fill a server through its own interfaces, with some number of everything, and write the files that items send."""

import json
import sys
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.faults import rest
from benchmarks.faults.nodes import Node
from benchmarks.growth.shapes import SESSION, SHAPES, shaped
from benchmarks.growth.sizes import Size
from benchmarks.products.tracegrade import TOOL_RULES
from benchmarks.waiting import LOOPBACK, Failure, wait_until
from benchmarks.workloads.prose import prose
from tests.support.postgres import free_port
from tests.support.server import PROTOBUF
from tests.support.spans import SECOND, TraceBuilder, a_run, export

_TOOLS = ("sumTool", "subtractTool", "search", "book", "refund")
_BATCH = 500
_LONG_AGO = "2000-01-01T00:00:00Z"
_JUDGE = {"kind": "llm_judge", "prompt": "Is {trace.output} right?"}
_CHECKS = [{"evaluator": "tool_trajectory"}, {"evaluator": "exact_match"}]


class Stock:
    def __init__(self, node: Node, folder: Path, scale: float, receiver_url: str) -> None:
        self.node, self.folder = node, folder
        self.names: dict[str, object] = {"session": SESSION}  # what an item's braces stand for
        self._scale, self._receiver_url = scale, receiver_url
        self._random = Random(0)
        self._times = count(time.time_ns() - 600 * SECOND, SECOND // 100)

    def fill(self) -> None:
        self._configure()
        self._send_traces()
        self._write_evalsets()
        self._replay_suites()
        self._add_monitors()
        rest.await_idle(self.node)
        self._add_opinions()
        self._await_alerts()

    def _each(self, size: Size) -> range:
        return range(size.at(self._scale))

    def _call(self, method: str, path: str, **body: Any) -> Any:
        if (response := self.node.http.request(method, f"/api/v1{path}", json=body or None)).is_error:
            raise Failure(f"{method} {path} was answered with {response.text}")
        return response.json()

    def _post(self, path: str, **body: Any) -> Any:
        return self._call("POST", path, **body)

    def _write(self, name: str, /, **document: Any) -> None:
        (self.folder / f"{name}.json").write_text(json.dumps(document))

    def _configure(self) -> None:
        url = self._receiver_url
        for number in self._each(Size.ENDPOINTS):
            self._post("/providers", name=f"provider{number}", model="openai/gpt-4o-mini", api_base=url)
            self._post("/webhooks", name=f"webhook{number}", url=url, kinds=["disk_full" if number else "threshold"])
            self._post("/destinations", name=f"destination{number}", url=url, monitors=["monitor0"])
        for number in self._each(Size.KEYS):
            self._post("/keys", name=f"key{number}", role="read")
        for number in self._each(Size.EVALUATORS):
            self._post("/evaluators", name=f"judge{number}", **_JUDGE)
        for number in self._each(Size.EDITS):
            self._call("PUT", "/evaluators/judge0", **_JUDGE | {"prompt": f"{_JUDGE['prompt']} Be fair, {number}."})
        self._write("judge", **_JUDGE)

    def _run(self, session: str | None = None) -> TraceBuilder:
        tools = self._random.sample(_TOOLS, 2)
        texts = prose(self._random, 80), prose(self._random, 200)
        return a_run(tools, tools[: self._random.random() < 0.1], *texts, next(self._times), {"session.id": session})

    def _export(self, traces: Iterable[TraceBuilder], service: str, version: int = 1) -> bytes:
        return export([span for trace in traces for span in trace.spans], service, {"service.version": str(version)})

    def _send(self, traces: list[TraceBuilder], service: str, version: int = 1) -> None:
        for first in range(0, len(traces), _BATCH):
            body = self._export(traces[first : first + _BATCH], service, version)
            self.node.http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()

    def _send_traces(self) -> None:
        for size in SHAPES:
            self._send(turns := shaped(size, self._scale), "shapes")
            name = size.name.lower()
            self.names |= {name: turns[-1].id, f"{name}_span": turns[-1].spans[-1].span_id.hex()}
            self._write(name, trace_id=turns[-1].id, conversation=True)
            self._write(f"{name}-preview", trace_id=turns[-1].id, level="session")
            (self.folder / f"{name}.pb").write_bytes(self._export(shaped(size, self._scale), "shapes", 2))
        conversations = range(Size.STORED.at(self._scale) // 2 // Size.COMPARED_TURNS.at(self._scale))
        for version in (1, 2):
            sessions = [f"{version}-{number}" for _ in self._each(Size.COMPARED_TURNS) for number in conversations]
            self._chats = [self._run(session) for session in sessions]
            self._send(self._chats, "chat", version)
        for number in self._each(Size.SERVICES):
            self._send([self._run() for _ in range(3)], f"service{number}")
        for number in self._each(Size.VERSIONS):
            self._send([self._run() for _ in range(3)], "released", number)
        (self.folder / "many.pb").write_bytes(self._export([self._run() for _ in self._each(Size.IMPORTED)], "old"))

    def _add_monitors(self) -> None:
        self._post("/monitors", name="tools", type="past", filter={"service": "chat"}, evaluators=TOOL_RULES)
        levels = ("trace", "agent", "llm", "session")
        uses = [{"evaluator": "token_efficiency", "name": level, "level": level} for level in levels]
        self._post("/monitors", name="levels", start=_LONG_AGO, filter={"service": "shapes"}, evaluators=uses)
        unmet = [{"evaluator": "tool_coverage", "params": {"required_tools": ["absent"]}}]
        each_has = range(Size.ALERTS.at(1) // Size.MONITORS.at(1))
        rules = [{"below": 1 - number / 10, "min_samples": 1} for number in each_has]
        self._alerts = len(rules) * Size.MONITORS.at(self._scale)
        for number in self._each(Size.MONITORS):
            own = {"start": _LONG_AGO, "filter": {"service": f"service{number}"}, "alerts": rules}
            self._post("/monitors", name=f"monitor{number}", evaluators=unmet, **own)
        self._post("/monitors", name="again", type="past", filter={"service": "service0"}, evaluators=TOOL_RULES)
        for _ in self._each(Size.RUNS):
            self._await_run("again")
            self.names["run"] = self._post("/monitors/again/run")["id"]
        self._await_run("tools")
        self._write("configuration", **rest.get(self.node, "/export"))

    def _await_run(self, monitor: str) -> None:
        def has_ended() -> bool:
            return rest.get(self.node, f"/monitors/{monitor}/runs", limit=1)["items"][0]["status"] == "succeeded"

        wait_until(has_ended, f"the run of {monitor}", 0.05)

    def _add_opinions(self) -> None:
        def opinion() -> dict[str, Any]:
            return {"trace_id": self._random.choice(self._chats).id, "passed": self._random.random() < 0.7}

        for _ in self._each(Size.LABELS):
            self._post("/labels", evaluator="tool_coverage", **opinion())
        votes = [{"name": "thumbs", "value": 1, "id": str(number), **opinion()} for number in self._each(Size.VOTES)]
        for first in range(0, len(votes), _BATCH):
            self._post("/feedback/batch", items=votes[first : first + _BATCH])
        self._write("label", evaluator="tool_coverage", **opinion())
        self._write("vote", **votes[0])
        self._write("trial", params={"required_tools": ["search"]}, limit=500)

    def _await_alerts(self) -> None:
        def delivered() -> int:
            return sum(each["state"] == "delivered" for each in rest.items(self.node, "/webhooks/webhook0/deliveries"))

        wait_until(lambda: delivered() >= min(self._alerts, 1000), "the alerts to be delivered", 0.5)
        self.names["alert"] = rest.get(self.node, "/alerts", kind="threshold")["items"][0]["id"]

    def _write_evalsets(self) -> None:
        threads = [{"id": f"case{number}", "turns": [_sum(number)]} for number in self._each(Size.CASES)]
        self._post("/evalsets", name="cases", threads=threads)
        for number in self._each(Size.EVALSETS):
            self._post("/evalsets", name=f"evalset{number}", threads=threads[:50])
        for format, file in {"json": "json", "yaml": "yaml", "csv": "csv", "ballerina": "evalset.json"}.items():
            exported = self.node.http.get("/api/v1/evalsets/cases/export", params={"format": format})
            (self.folder / f"cases.{file}").write_bytes(exported.raise_for_status().content)
        self._write("case", **threads[0])
        port = free_port()
        start = [sys.executable, "-m", "examples.math_tutor", "--serve", str(port)]
        agent = {"start": start, "url": f"http://{LOOPBACK}:{port}/chat"}
        self._write("suite", agent=agent, threads=[*map(_sum, self._each(Size.REPLAYED))], evaluators=_CHECKS)

    def _replay_suites(self) -> None:
        trials = {"wide": [Size.TRIALS.at(self._scale)], "often": [1 for _ in self._each(Size.SUITE_RUNS)]}
        trials |= {f"suite{number}": [1] for number in self._each(Size.SUITES)}
        runs = [self._begin(suite, size) for suite, sizes in trials.items() for size in sizes]
        self._send([trace for _, traces in runs for trace in traces], "replayed")
        for run_id, traces in runs:
            for number, trace in enumerate(traces):
                turn = {"case": _sum(number), "sent_at": 0, "replied_at": 0}
                if self._random.random() < 0.8:
                    turn["case"] = {"message": turn["case"]["message"], "tool_calls": [{"name": "sumTool"}]}
                sent = {"session_id": trace.id, "evaluators": _CHECKS, "turns": [turn], "wait": 0}
                self._post(f"/suite-runs/{run_id}/trials", **sent)
            self._post(f"/suite-runs/{run_id}/finish")
        self.names |= {"wide": runs[0][0], "often": runs[1][0]}

    def _begin(self, suite: str, size: int) -> tuple[int, list[TraceBuilder]]:
        traces = [a_run(start=next(self._times)) for _ in range(size)]
        planned = [
            {"thread": f"case{number // 3}", "trial": number % 3 + 1, "session_id": trace.id, "trace_ids": [trace.id]}
            for number, trace in enumerate(traces)
        ]
        plan = {"suite": suite, "evaluators": [_CHECKS], "trials": planned}
        if suite == "wide":
            self._write("plan", **plan | {"suite": "unfinished"})
        return self._post("/suite-runs", **plan)["id"], traces


def _sum(number: int) -> dict[str, Any]:
    call = {"name": "sumTool", "arguments": {"a": number, "b": 7}}
    return {"message": f"What is {number} + 7?", "answer": f"{number} + 7 = {number + 7}", "tool_calls": [call]}
