"""A real SMTP server, and stand-ins for the services that Apprise reaches, all on loopback."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.alerts.stand_ins import accepts
from tests.support.waiting import free_port


@contextmanager
def smtp_server():
    """It turns down the addresses in ``refuses``, and is silent until ``may_answer`` is set."""

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            state.requests += 1
            if not state.may_answer.is_set():
                await asyncio.Event().wait()
            if address in state.refuses:
                return "550 No such mailbox"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            state.received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    state = SimpleNamespace(port=free_port(), received=[], refuses=set(), requests=0)
    state.may_answer = threading.Event()
    state.may_answer.set()
    controller = Controller(Handler(), "127.0.0.1", state.port, server_hostname="localhost")
    controller.start()
    try:
        yield state
    finally:
        controller.stop()


@contextmanager
def http_server():
    """It answers 503 while ``is_down``, and not at all until ``may_answer`` is set.

    The path's first part says which service it stands in for, and ``accepts`` has its rules.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests += 1
            state.may_answer.wait()
            status = 503 if state.is_down else 200 if accepts(state, self.path, body) else 400
            if status == 200:
                state.received.append(body)
            with suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(b"ok" if "slack" in self.path else b'{"requestId": "1"}')

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"json://127.0.0.1:{server.server_port}/secret-token"
        state = SimpleNamespace(url=url, received=[], requests=0, is_down=False)
        state.port, state.open, state.resolved, state.refuses = server.server_port, set(), [], ()
        state.may_answer = threading.Event()
        state.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield state
        finally:
            state.may_answer.set()
            server.shutdown()
