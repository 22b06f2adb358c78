"""A chat completions server on loopback that gives scripted responses."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = Response(None)


def says(text, finish_reason="stop", **more):
    message = {"role": "assistant", "content": text, **more}
    return Response({"choices": [{"message": message, "finish_reason": finish_reason}]})


def calls(name, arguments=None, *, call_id="call_1", **more):
    """A turn that calls one tool. Text is sent as it is, and anything else as JSON."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
    return says(None, "tool_calls", tool_calls=[call], **more)


def refuses(message, status=400):
    return Response({"error": {"message": message}}, status)


@contextmanager
def scripted_server(*responses):
    """Yields the server, with `url` and the `requests` it got. The last response repeats.

    A response may be a function of the request's body.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = responses[min(len(requests), len(responses) - 1)]
            requests.append({"path": self.path, "headers": self.headers, "body": body})
            response = response(body) if callable(response) else response
            if response is HANG_UP:
                return
            text = response.body if isinstance(response.body, str) else json.dumps(response.body)
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", requests
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
