"""A local server that answers like an OpenAI-compatible model, from a script."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GOOD = '{"explanation": "Fine.", "score": 1}'


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Refusal:
    status: int
    message: str = "No."
    headers: dict = field(default_factory=dict)
    body: dict | str | None = None  # in place of the usual error document; text is sent as it is


@dataclass
class Reply:
    text: str | None
    finish_reason: str = "stop"


class LocalServer(ThreadingHTTPServer):
    """Serves on a free loopback port for the length of a `with`."""

    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A caller that timed out has hung up."""


class ModelServer(LocalServer):
    """Set `script` to a function from a `Call` to text, a `Reply`, a `Refusal`, or a dict to send as it is."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls = []
        self.script = lambda _call: GOOD


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.calls.append(call)
        answer = self.server.script(call)
        headers = {"content-type": "application/json"}
        if isinstance(answer, Refusal):
            usual = {"error": {"message": answer.message, "type": "error"}}
            status, document = answer.status, usual if answer.body is None else answer.body
            headers |= answer.headers
        elif isinstance(answer, dict):
            status, document = 200, answer
        else:
            reply = answer if isinstance(answer, Reply) else Reply(answer)
            message = {"role": "assistant", "content": reply.text}
            choices = [{"index": 0, "message": message, "finish_reason": reply.finish_reason}]
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
            status, document = 200, {"id": "1", "object": "chat.completion", "choices": choices, "usage": usage}
        encoded = (document if isinstance(document, str) else json.dumps(document)).encode()
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def log_message(self, *_):
        pass
