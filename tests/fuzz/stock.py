"""A real server that holds one of everything, and a client that cannot make it call anything but our own mocks."""

import time
from dataclasses import dataclass, field

from tests.support.server import Server, eventually
from tests.support.spans import SECOND, a_run, export

KEY = "a-key-for-the-fuzzer-and-nothing-else"
MODEL = "openai/judge"
# These make a request wait on purpose, which could not be told from a hang.
_WAITS = {"wait": 0, "requests_per_minute": None, "tokens_per_minute": None}


@dataclass
class Stock:
    server: Server
    model_url: str
    receiver_url: str
    seed: str
    ids: dict = field(default_factory=dict)  # of real objects, by path parameter or by the collection of a {name}
    requests: list = field(default_factory=list)  # good ones, each a method, a path and a body

    def pinned(self, value):
        """Whatever was generated, every address is a mock's. A model with no address goes to OPENAI_API_BASE."""
        if isinstance(value, list):
            return [self.pinned(item) for item in value]
        if not isinstance(value, dict):
            return value
        pins = {"url": self.receiver_url, "api_base": self.model_url, "model": MODEL, **_WAITS}
        return {key: pins[key] if key in pins else self.pinned(item) for key, item in value.items()}

    def add(self, path, body, method="POST"):
        response = self.server.api.request(method, path, json=self.pinned(body))
        assert response.is_success, (path, response.text)
        self.requests.append((method, f"/api/v1{path}", body))
        return response.json()


def variables(model_url):
    addresses = {"OPENAI_API_BASE": model_url, "OPENAI_BASE_URL": model_url}
    return {"TRACEGRADE_ADMIN_KEY": KEY, "OPENAI_API_KEY": "sk-mock", **addresses}


def fill(stock):
    for client in (stock.server.http, stock.server.api):
        client.headers["authorization"] = f"Bearer {KEY}"
        client.timeout = 300  # the first call to a judge imports litellm, which is slow on a busy machine
    _add_definitions(stock)
    trace = _add_traces(stock)
    _add_opinions(stock, trace)
    _add_suite(stock, trace)


def _add_definitions(stock):
    provider = {"name": "one", "model": "", "api_base": "", "api_key": "sk-one", "headers": {"x-team": "a"}}
    provider |= {"price": {"input": 1, "output": 2}, "context_tokens": 9000, "max_concurrency": 8}
    declared = {"most": {"type": "integer", "default": 3, "minimum": 0}}
    judge = {"name": "one", "kind": "llm_judge", "prompt": "Is {trace.output} under {most}?", "params": declared}
    code = {"name": "code", "kind": "code", "source": "def evaluate(trace, most):\n    return 1", "params": declared}
    webhook = {"name": "one", "url": "", "headers": {"x-team": "a"}, "services": ["tutor"], "kinds": ["drift"]}
    monitor = {
        "name": "one",
        "interval_seconds": 1,
        "start": "2020-01-01T00:00:00Z",
        "filter": {"service": "tutor", "attributes": {"tenant": "a"}, "q": "what"},
        "daily_budget_usd": 100,
        "alerts": [{"evaluator": "tool_coverage", "below": 0.9, "window_seconds": 3600, "min_samples": 1}],
        "evaluators": [
            {"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}},
            {"evaluator": "one", "sampling_rate": 0.2, "params": {"provider": "one", "most": 2}},
            {"evaluator": "content_coverage", "params": {"required_patterns": ["[0-9]+"]}},
            {"evaluator": "output_json_schema", "params": {"schema": {"type": "object", "required": ["a"]}}},
            {
                "evaluator": "tool_trajectory",
                "params": {"expected_calls": [{"name": "sumTool", "arguments": {"a": 2}}]},
            },
        ],
    }
    made = {"providers": provider, "evaluators": judge, "webhooks": webhook, "monitors": monitor}
    for collection, body in made.items():
        stock.add(f"/{collection}", body)
        stock.add(f"/{collection}", body | {"name": "spare"})
        stock.add(f"/{collection}/spare", body | {"name": "spare"}, "PATCH" if collection == "monitors" else "PUT")
    stock.add("/apply", {collection: [body | {"name": "spare"}] for collection, body in made.items()})
    stock.add("/evaluators", code)
    stock.add("/destinations", {"name": "one", "url": "", "monitors": ["one"], "headers": {"x-team": "a"}})
    stock.add("/keys", {"name": "one", "role": "ingest", "service": "tutor"})


def _add_traces(stock):
    """Two versions, of which the second has lost its tool. That is an alert of each kind that can be accepted."""
    server, start = stock.server, time.time_ns() - 600 * SECOND
    for version, tools in ((1, ["sumTool"]), (2, [])):
        about = ({"gen_ai.conversation.id": f"chat-{version}-{n}", "tenant": "a"} for n in range(50))
        runs = [a_run(tools, start=start + version * SECOND + n, attributes=each) for n, each in enumerate(about)]
        server.send(export([span for run in runs for span in run.spans], resource={"service.version": str(version)}))
    server.scores((trace := runs[0]).id)
    (alert, *_) = eventually(lambda: server.get("/alerts", kind="drift")["items"])
    (delivery, *_) = eventually(lambda: server.get("/webhooks/one/deliveries")["items"])
    stock.ids |= {"trace_id": trace.id, "span_id": trace.spans[-1].span_id.hex(), "session_id": "chat-2-0"}
    stock.ids |= {"services": "tutor", "alert_id": alert["id"], "delivery_id": delivery["id"]}
    stock.ids["monitors"] = "one"
    return trace


def _add_opinions(stock, trace):
    vote = {"name": "stars", "value": 4, "min": 1, "max": 5, "comment": "Good.", "user_id": "u", "id": "v"}
    stock.ids["feedback_id"] = stock.add("/feedback", vote | {"trace_id": trace.id})["id"]
    stock.add("/feedback/batch", {"items": [vote | {"session_id": "chat-2-0", "service": "tutor"}]})
    label = {"trace_id": trace.id, "evaluator": "one", "passed": False, "comment": "No.", "author": "a"}
    stock.ids["label_id"] = stock.add("/labels", label)["id"]
    draft, params = {"kind": "llm_judge", "prompt": "Is {trace.input} clear?"}, {"provider": "one", "max_tokens": 99}
    stock.add("/evaluators/one/preview", {"trace_id": trace.id, "params": params, "level": "trace"})
    stock.add("/evaluators/preview", {"trace_id": trace.id, "params": {"model": ""}, "draft": draft})
    stock.add("/evaluators/one/try", {"draft": draft, "params": params, "limit": 5, "budget_usd": 1})
    stock.add("/evaluators/relevance/copy", {"name": "copied"})


def _add_suite(stock, trace):
    turn = {"message": "2 + 3?", "answer": "5", "tool_calls": [{"name": "sumTool", "arguments": {"a": 2}}]}
    turn |= {"prohibited": ["no"], "max_latency_ms": 100, "max_tokens": 100}
    thread = {"id": "one", "tags": ["sums"], "turns": [turn]}
    stock.add("/evalsets", {"name": "one", "threads": [thread]})
    stock.add("/evalsets/one/threads", thread | {"id": "spare"})
    stock.add("/evalsets/one/threads/spare", thread | {"id": "spare"}, "PUT")
    stock.add("/evalsets/one/capture", {"trace_id": trace.id, "conversation": True})
    stock.add("/evalsets/one/review", {"threads": ["one"]})
    stock.add("/evalsets", stock.server.get("/evalsets/one/export") | {"name": "spare"})

    replay, uses = a_run(start=(sent_at := time.time_ns())), [{"evaluator": "tool_trajectory"}]
    trial = {"thread": "one", "trial": 1, "tags": ["sums"], "session_id": "replay", "trace_ids": [replay.id]}
    plan = {"suite": "one", "commit": {"sha": "abc"}, "gates": {"tags": {"sums": 0.5}}, "evaluators": [uses]}
    finished, unfinished = (stock.add("/suite-runs", plan | {"trials": [trial]})["id"] for _ in range(2))
    stock.server.send(replay.export())
    stock.server.scores(replay.id)
    sent = {"case": turn, "sent_at": sent_at, "replied_at": sent_at + 1000, "answer": "5"}
    replayed = {"session_id": "replay", "evaluators": uses, "turns": [sent], "seconds": 1, "wait": 0}
    for path in (f"{finished}/trials", f"{unfinished}/trials", f"{unfinished}/answer"):
        stock.add(f"/suite-runs/{path}", replayed | {"verification": {"exit_code": 0, "output": "ok"}})
    stock.server.api.post(f"/suite-runs/{finished}/finish").raise_for_status()
