"""The tutor behind POST /chat, which takes {"message", "session_id"} and gives {"response"}."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.propagate import extract

from examples.math_tutor.agent import MathTutor
from examples.math_tutor.scripted_model import TokenExpired


def serve(tutor: MathTutor, port: int) -> None:
    class Chat(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                # With the caller's `traceparent`, the tutor's spans join the caller's trace.
                answer, _ = tutor.ask(request["message"], request.get("session_id"), extract(self.headers))
            except TokenExpired:
                answer = "Sorry, something went wrong. Please try again later."  # and still HTTP 200
            body = json.dumps({"response": answer}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", port), Chat) as server:
        server.serve_forever()
