"""A store with every kind of object in it, and a way to search all of a store."""

from types import SimpleNamespace

import zstandard
from sqlalchemy import select

from tests.support.model_server import Refusal
from tests.support.rig import IDLE_SECONDS
from tests.support.spans import SECOND, TraceBuilder, a_run, export, said
from tests.support.suite_runs import a_trial, a_turn
from tracegrade.api.schema import metadata
from tracegrade.suites import runs
from tracegrade.suites.plan import RunPlan
from tracegrade.suites.trials import begin_run

MARKER = "zanzibarquokka"


def chat(rig, session, *questions):
    attributes = {"gen_ai.conversation.id": session}
    return [a_run(question=text, start=rig.now + n * SECOND, attributes=attributes) for n, text in enumerate(questions)]


def quoting(call):
    return f"PASS\nThey said {MARKER}." if MARKER in call.prompt else "PASS\nFine."


def fill(rig, model, url):
    """`marked` are the traces that hold the marker. `url` is for a webhook and a destination, and is not called."""
    model.script = quoting
    rig.create("/webhooks", name="pager", url=url)
    rig.create("/destinations", name="out", url=url)
    rig.create("/evalsets", name="cases", threads=["Hi"])
    turn_judge = rig.judge(model, "Before: {trace.history} Now: {trace.input}")
    whole_judge = rig.judge(model, "All of it: {session}", "session", "whole")
    rig.monitor({"evaluator": "step_success_rate"}, turn_judge, whole_judge, filter={"service": "tutor"})
    turns = chat(rig, "chat/1", f"I am {MARKER}.", "And then?", "Thanks.")
    rig.settle(*turns, other := a_run(question="Somebody else?", start=rig.now))
    rig.wait(IDLE_SECONDS)
    rig.create("/feedback", trace_id=turns[0].id, name="thumbs", value=False, comment=MARKER)
    rig.create("/labels", evaluator="quality", trace_id=turns[0].id, passed=True, comment=MARKER)
    rig.create("/labels", evaluator="quality", trace_id=turns[1].id, passed=True)
    rig.create("/labels", evaluator="whole", session_id="chat/1", passed=True)

    _release(rig, "1", ["policy"], "Check the policy.", 60)
    broken = _release(rig, "2", [], f"Be quick, {MARKER}.", 40)
    replay = _suite_run(rig)
    model.script = lambda _call: Refusal(503)
    rig.settle(a_run(question="Is the judge there?", start=rig.now))
    model.script = quoting
    return SimpleNamespace(turns=turns, other=other, broken=broken, replay=replay, marked=[turns[0], replay, *broken])


def _release(rig, version, tools, prompt, count):
    traces = []
    for _ in range(count):
        rig.now += SECOND // 100
        traces.append(trace := TraceBuilder(rig.now))
        agent = trace.agent()
        for name in tools:
            trace.tool(name, agent, {"order": 1}, "ok")
        trace.llm(agent, "Refund?", "Done.", (100, 10), [said("system", prompt)])
    rig.send(export([span for trace in traces for span in trace.spans], "support", {"service.version": version}))
    rig.wait(judges=False)
    rig.wait(judges=False)
    return traces


def _suite_run(rig):
    replay = a_run(answer=MARKER, start=rig.now)
    planned = {"thread": "adds", "trial": 1, "session_id": "adds-1", "trace_ids": [replay.id]}
    with rig.database.write() as connection:
        run_id = begin_run(connection, RunPlan(suite="sums", evaluators=[], trials=[planned]), rig.now)
    rig.settle(replay)
    with rig.database.write() as connection:
        trial = a_trial(status="failed", turns=[a_turn(answer=MARKER, trace_ids=[replay.id])])
        runs.record_trial(connection, run_id, trial)
        runs.finish_run(connection, run_id, rig.now)
    return replay


def rows_by_table(rig):
    with rig.database.read() as connection:
        return {name: connection.execute(select(table)).all() for name, table in metadata.tables.items()}


def tables_holding(rig, text):
    def holds(value):
        is_compressed = isinstance(value, bytes) and value.startswith(zstandard.FRAME_HEADER)
        return text in str(zstandard.decompress(value) if is_compressed else value)

    return {name for name, rows in rows_by_table(rig).items() if any(holds(value) for row in rows for value in row)}
