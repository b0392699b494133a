"""The real command, the real OpenTelemetry SDK, and litellm against a local model."""

import json

import psutil
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.server import Server, eventually
from tests.support.spans import a_run, said

RULES = [
    {"evaluator": "step_success_rate", "params": {"min_success_rate": 1.0}},
    {"evaluator": "tool_coverage", "level": "agent", "params": {"required_tools": ["sumTool"]}},
    {
        "evaluator": "sequence_adherence",
        "name": "add-first",
        "params": {"expected_sequence": ["sumTool", "subtractTool"]},
    },
]


def run_agent(exporter, tools):
    provider = TracerProvider(resource=Resource({"service.name": "math-tutor"}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("tutor")

    def span(operation, **attributes):
        named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
        return tracer.start_as_current_span(operation, attributes={"gen_ai.operation.name": operation, **named})

    with span("invoke_agent", agent_name="math_tutor") as root:
        for tool in tools:
            with span("execute_tool", tool_name=tool):
                pass
        messages = [json.dumps([said(*message)]) for message in (("user", "2 + 3 - 1?"), ("assistant", "4"))]
        with span("chat", input_messages=messages[0], output_messages=messages[1]):
            pass
    provider.shutdown()
    return f"{root.get_span_context().trace_id:032x}"


def test_exported_traces_are_scored_by_a_past_and_a_future_monitor(tmp_path, database_url, model):
    model.script = lambda call: "PASS, it used the tool." if "sumTool(" in call.prompt else "FAIL: from memory."
    with Server(tmp_path, database_url) as server:
        before = run_agent(GrpcExporter(server.grpc, insecure=True), ["sumTool", "subtractTool"])
        server.create("/providers", name="judge", model="openai/judge", api_base=model.url, api_key="sk-secret-key")
        server.create("/evaluators", name="uses-tools", kind="llm_judge", prompt="{trace.get_tool_calls()}")
        evaluators = [*RULES, {"evaluator": "uses-tools", "params": {"provider": "judge"}}]
        server.create("/monitors", name="past", type="past", evaluators=evaluators)
        server.create("/monitors", name="future", type="future", interval_seconds=1, evaluators=evaluators)
        after = run_agent(HttpExporter(f"{server.url}/v1/traces"), ["subtractTool"])

        good, bad = server.scores(before), server.scores(after)

        assert (good["score"], good["passed"]) == (1, True)
        assert {each["name"]: each["state"] for each in good["monitors"]} == {"past": "done", "future": "out_of_range"}
        assert {(item["monitor"], item["evaluator"], item["score"]) for item in bad["items"]} == {
            ("future", "step_success_rate", 1),
            ("future", "tool_coverage", 0),
            ("future", "add-first", 0.5),
            ("future", "uses-tools", 0),
        }
        assert (bad["score"], bad["passed"]) == (0.375, False)
        assert len(model.calls) == 2
    assert server.process.returncode == 0
    assert server.log == ""


def test_a_kill_loses_no_acknowledged_trace_and_scores_none_twice(tmp_path, database_url):
    traces = [a_run() for _ in range(60)]
    server = Server(tmp_path, database_url)
    with server:
        server.create("/monitors", name="health", interval_seconds=1, evaluators=RULES)
        for index, trace in enumerate(traces):
            server.send(trace.export())
            if index == 20:
                server.scores(trace.id)
        for process in (*psutil.Process(server.process.pid).children(), server.process):
            process.kill()
    with server:
        assert [len(server.scores(trace.id)["items"]) for trace in traces] == [3] * 60
        assert [each["scored"] for each in server.get("/monitors/health/summary")["evaluators"]] == [60] * 3
        assert sum(run["scored"] for run in server.get("/monitors/health/runs")["items"]) == 180


def test_a_worker_that_dies_is_replaced_and_none_outlives_the_server(tmp_path):
    with Server(tmp_path) as server:
        server.create("/monitors", name="health", interval_seconds=1, evaluators=RULES)
        main = psutil.Process(server.process.pid)
        main.children()[0].kill()
        server.send((trace := a_run()).export())
        assert len(server.scores(trace.id)["items"]) == 3

        (worker,) = main.children()
        main.kill()

        def is_gone():
            try:
                return worker.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        assert eventually(is_gone)


def test_waiting_for_a_trace_that_never_comes_ends_pending(sqlite_rig):
    assert sqlite_rig.api.get(f"/traces/{'a' * 32}/scores").status_code == 404
    assert sqlite_rig.get(f"/traces/{'a' * 32}/scores", wait=0.3)["state"] == "pending"
