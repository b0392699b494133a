"""An agent for suites to replay against. Each test says how it replies, and what trace it leaves."""

import json
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from tests.support.model_server import LocalServer
from tests.support.spans import TraceBuilder


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict

    def trace(self, *, joined=True, session=None, tools=(), answer="It is 5.", error=None):
        """One agent run, in the caller's trace or else in one of its own."""
        trace, parent = TraceBuilder(time.time_ns()), None
        if joined:
            _, trace.id, parent, _ = self.headers["traceparent"].split("-")
        agent = trace.agent(parent=parent and bytes.fromhex(parent), attributes={"gen_ai.conversation.id": session})
        for name in tools:
            trace.tool(name, agent, {"a": 2, "b": 3}, "5")
        trace.llm(agent, self.body.get("message", "?"), None if error else answer, error=error)
        return trace


@dataclass
class Raw:
    body: str
    status: int = 200
    content_type: str = "application/json"


class ScriptedAgent(LocalServer):
    """Set `script` to a function from an `Asked` to a JSON reply or a `Raw` one."""

    def __init__(self, script):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/chat"
        self.asked = []
        self.script = script


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(
            asked := Asked(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        )
        reply = self.server.script(asked)
        raw = reply if isinstance(reply, Raw) else Raw(json.dumps(reply))
        self.send_response(raw.status)
        self.send_header("content-type", raw.content_type)
        self.send_header("content-length", str(len(raw.body.encode())))
        self.end_headers()
        self.wfile.write(raw.body.encode())

    def log_message(self, *_):
        pass
