"""A real SMTP server and a real HTTP server, on loopback."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.support.waiting import free_port


@contextmanager
def smtp_server():
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    received, port = [], free_port()
    controller = Controller(Handler(), "127.0.0.1", port, server_hostname="localhost")
    controller.start()
    try:
        yield SimpleNamespace(port=port, received=received)
    finally:
        controller.stop()


@contextmanager
def http_server():
    """It answers 503 while ``is_down``, and not at all until ``may_answer`` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests += 1
            state.may_answer.wait()
            if not (is_down := state.is_down):
                state.received.append(body)
            self.send_response(503 if is_down else 200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"json://127.0.0.1:{server.server_port}/secret-token"
        state = SimpleNamespace(url=url, received=[], requests=0, is_down=False)
        state.may_answer = threading.Event()
        state.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield state
        finally:
            state.may_answer.set()
            server.shutdown()
