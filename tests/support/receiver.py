"""A receiver of webhooks and OTLP on loopback, which answers as it is told."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def answer(status, body=b"", **headers):
    def write(handler):
        handler.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return write


def endless(start, piece, pause=0.0):
    def write(handler):
        handler.wfile.write(start)
        while not handler.server.closing.is_set():
            handler.wfile.write(piece)
            time.sleep(pause)

    return write


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        with suppress(OSError):
            (self.server.answers.pop(0) if self.server.answers else answer(200))(self)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Once `answers` has run out, it answers 200."""

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.closing = list(answers), [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


def send_what_is_due(sender):
    with sender.database.read() as connection:
        due = sender.due(connection)
    for endpoint_id in due:
        while sender.send_next(endpoint_id):
            pass
