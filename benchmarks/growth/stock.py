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
from tests.support.receiver import Receiver, answer
from tests.support.server import PROTOBUF
from tests.support.spans import SECOND, TraceBuilder, a_run, export

KEY = "the-key-of-this-benchmark"

_TOOLS = ("sumTool", "subtractTool", "search", "book", "refund")
_BATCH = 500
_LONG_AGO = "2000-01-01T00:00:00Z"
_JUDGE = {"kind": "llm_judge", "prompt": "Is {trace.output} right?"}
_CODE = {"kind": "code", "source": "def evaluate(trace):\n    return len(trace.get_tool_calls()) > 0"}
_RUNS_TO_DRIFT = 100
_CHECKS = [{"evaluator": "tool_trajectory"}, {"evaluator": "exact_match"}]


class Stock:
    def __init__(self, node: Node, folder: Path, scale: float, receiver_url: str) -> None:
        self.node, self.folder = node, folder
        self.names: dict[str, object] = {"session": SESSION}  # what an item's braces stand for
        self.tries = count()  # `{try}`, in an item or a body, makes a name that is new each time
        self._scale, self._receiver_url = scale, receiver_url
        self._random = Random(0)
        self._times = count(time.time_ns() - 600 * SECOND, SECOND // 100)

    def fill(self) -> None:
        self._configure()
        self._send_traces()
        self._send_logs()
        self._write_evalsets()
        self._replay_suites()
        self._hold_a_run()
        rest.await_idle(self.node)  # or monitors would leave the open traces to their next interval
        self._add_monitors()
        rest.await_idle(self.node)
        self._add_opinions()
        self._await_alerts()
        self._fail_a_delivery()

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
        self._post("/keys", name="spare", role="read")
        for number in self._each(Size.EVALUATORS):
            self._post("/evaluators", name=f"judge{number}", **_JUDGE)
        for number in self._each(Size.EDITS):
            self._call("PUT", "/evaluators/judge0", **_JUDGE | {"prompt": f"{_JUDGE['prompt']} Be fair, {number}."})
        self._write("judge", **_JUDGE)
        self._write("new-judge", name="new{try}", **_JUDGE)
        self._write("provider", model="openai/gpt-4o-mini", api_base=url, api_key="none")
        self._write("new-provider", name="new{try}", model="openai/gpt-4o-mini", api_base=url)
        self._write("endpoint", url=url)
        self._write("new-endpoint", name="new{try}", url=url)
        self._write("new-name", name="new{try}")
        self._write("new-key", name="new{try}", role="read")
        self._write("key", key=KEY)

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
        self._write("draft", trace_id=self.names["calls"], draft=_CODE)
        self._send([a_run(start=next(self._times)) for _ in range(_RUNS_TO_DRIFT)], "drifted", 1)
        self._send([a_run(["book"], start=next(self._times)) for _ in range(_RUNS_TO_DRIFT)], "drifted", 2)
        conversations = range(Size.STORED.at(self._scale) // 2 // Size.COMPARED_TURNS.at(self._scale))
        for version in (1, 2):
            sessions = [f"{version}-{number}" for _ in self._each(Size.COMPARED_TURNS) for number in conversations]
            self._chats = [self._run(session) for session in sessions]
            self._send(self._chats, "chat", version)
        for number in self._each(Size.SERVICES):
            self._send([self._run() for _ in range(3)], f"service{number}")
        for number in self._each(Size.VERSIONS):
            self._send([self._run() for _ in range(3)], "released", number)
        self._write("chat", trace_id=self._chats[0].id)
        (self.folder / "many.pb").write_bytes(self._export([self._run() for _ in self._each(Size.IMPORTED)], "old"))

    def _send_logs(self) -> None:
        (trace,) = shaped(Size.CALLS, self._scale)
        said = {"eventName": "gen_ai.user.message", "body": {"stringValue": prose(self._random, 200)}}
        records = [{"traceId": trace.id, "spanId": span.span_id.hex(), **said} for span in trace.spans]
        logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
        self._send([trace], "logged")
        self.node.http.post("/v1/logs", json=logs).raise_for_status()
        self._write("logs", **logs)
        self.names["logged"] = trace.id

    def _add_monitors(self) -> None:
        tools = {"filter": {"service": "chat"}, "evaluators": TOOL_RULES}
        self._post("/monitors", name="tools", type="past", **tools)
        self._write("new-monitor", name="new{try}", **tools)
        self._write("past-monitor", name="new{try}", type="past", **tools)
        self._write("description", description="Edit {try}.")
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

    def _hold_a_run(self) -> None:
        """A past monitor waits for a trace that is open, so this one is paused before its run can end."""
        rootless = self._run()
        del rootless.spans[0]
        self._send([rootless], "held")
        self._post("/monitors", name="held", type="past", filter={"service": "held"}, evaluators=TOOL_RULES)
        self._post("/monitors/held/pause")
        self.names["held"] = rest.get(self.node, "/monitors/held/runs")["items"][0]["id"]

    def _await_run(self, monitor: str) -> None:
        def has_ended() -> bool:
            return rest.get(self.node, f"/monitors/{monitor}/runs", limit=1)["items"][0]["status"] == "succeeded"

        wait_until(has_ended, f"the run of {monitor}", 0.05)

    def _add_opinions(self) -> None:
        def opinion() -> dict[str, Any]:
            return {"trace_id": self._random.choice(self._chats).id, "passed": self._random.random() < 0.7}

        for _ in self._each(Size.LABELS):
            self.names["label"] = self._post("/labels", evaluator="tool_coverage", **opinion())["id"]
        votes = [{"name": "thumbs", "value": 1, "id": str(number), **opinion()} for number in self._each(Size.VOTES)]
        for first in range(0, len(votes), _BATCH):
            self._post("/feedback/batch", items=votes[first : first + _BATCH])
        self.names["vote"] = rest.get(self.node, "/feedback")["items"][0]["id"]
        self._write("votes", items=votes[: min(len(votes) // 10, _BATCH)])
        self._write("label", evaluator="tool_coverage", **opinion())
        self._write("vote", **votes[0])
        self._write("trial", params={"required_tools": ["search"]}, limit=500)

    def _await_alerts(self) -> None:
        def are_delivered() -> bool:
            fired = sum(each["kind"] == "threshold" for each in rest.items(self.node, "/alerts"))
            states = {each["state"] for each in rest.items(self.node, "/webhooks/webhook0/deliveries")}
            return fired >= self._alerts and states == {"delivered"}

        wait_until(are_delivered, "the alerts to be delivered", 0.5)
        self.names["alert"] = rest.get(self.node, "/alerts", kind="threshold")["items"][0]["id"]
        wait_until(self._drift, "the drift to be found", 0.5)
        self.names["drift"] = self._drift()[0]["id"]

    def _drift(self) -> Any:
        return rest.get(self.node, "/alerts", kind="drift", service="drifted")["items"]

    def _fail_a_delivery(self) -> None:
        with Receiver(answer(400)) as refusing:
            self._call("PUT", "/webhooks/webhook0", url=refusing.url, kinds=["threshold"])
            self.names["delivery"] = self._post("/webhooks/webhook0/test")["id"]
        self._call("PUT", "/webhooks/webhook0", url=self._receiver_url, kinds=["threshold"])

    def _write_evalsets(self) -> None:
        threads = [{"id": f"case{number}", "turns": [_sum(number)]} for number in self._each(Size.CASES)]
        self._post("/evalsets", name="cases", threads=threads)
        for number in self._each(Size.EVALSETS):
            self._post("/evalsets", name=f"evalset{number}", threads=threads[:50])
        for format, file in {"json": "json", "yaml": "yaml", "csv": "csv", "ballerina": "evalset.json"}.items():
            exported = self.node.http.get("/api/v1/evalsets/cases/export", params={"format": format})
            (self.folder / f"cases.{file}").write_bytes(exported.raise_for_status().content)
        self._write("case", **threads[0])
        self._write("new-case", **threads[0] | {"id": "new{try}"})
        self._write("new-evalset", name="new{try}", threads=threads)
        self._write("review", threads=["case0"])
        port = free_port()
        start = [sys.executable, "-m", "examples.math_tutor", "--serve", str(port)]
        agent = {"start": start, "url": f"http://{LOOPBACK}:{port}/chat"}
        self._write("suite", agent=agent, threads=[*map(_sum, self._each(Size.REPLAYED))], evaluators=_CHECKS)

    def _replay_suites(self) -> None:
        trials = {"wide": [Size.TRIALS.at(self._scale)], "often": [1 for _ in self._each(Size.SUITE_RUNS)]}
        trials |= {f"suite{number}": [1] for number in self._each(Size.SUITES)}
        runs = [self._begin(suite, size) for suite, sizes in trials.items() for size in sizes]
        self.names["open"], awaited = self._begin("open", Size.TRIALS.at(self._scale))
        self._send([*awaited, *(trace for _, traces in runs for trace in traces)], "replayed")
        self._write("replayed", **self._replayed(0, awaited[0]))
        for run_id, traces in runs:
            for number, trace in enumerate(traces):
                self._post(f"/suite-runs/{run_id}/trials", **self._replayed(number, trace))
            self._post(f"/suite-runs/{run_id}/finish")
        self.names |= {"wide": runs[0][0], "often": runs[1][0]}

    def _replayed(self, number: int, trace: TraceBuilder) -> dict[str, Any]:
        case = _sum(number)
        if self._random.random() < 0.8:
            case = {"message": case["message"], "tool_calls": [{"name": "sumTool"}]}
        turn = {"case": case, "sent_at": 0, "replied_at": 0}
        return {"session_id": trace.id, "evaluators": _CHECKS, "turns": [turn], "wait": 0}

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
