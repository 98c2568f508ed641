"""How a prefork pool's children hand their reports to the worker's main process.

A report that is in the socket survives its child. So a task need not wait for the database, and
the reports of all children share a few transactions.
"""

import contextlib
import os
import pickle
import select
import socket
import threading
import time

from jobs.integrations.celery.recorder import LINGER_SECONDS, recorder
from jobs.integrations.celery.store.reports import Report

MAX_DATAGRAM_BYTES = 64 * 1024
BUFFER_BYTES = 1024 * 1024


class Relay:
    def __init__(self) -> None:
        self.main_pid = 0
        self._draining = threading.Lock()

    def open(self) -> None:
        """Call this in the main process, before the pool forks. Only its forks can write."""
        if self.main_pid:
            return
        self._reader, self._writer = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        for end in (self._reader, self._writer):
            end.setblocking(False)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        self.main_pid = os.getpid()
        # So that sending fails once the main process is gone.
        os.register_at_fork(after_in_child=self._reader.close)
        threading.Thread(target=self._read_loop, name="backwave-relay", daemon=True).start()

    def is_child(self) -> bool:
        return self.main_pid not in (0, os.getpid())

    def send(self, report: Report, size: int) -> bool:
        """False outside a child, for a large report, and while the socket is full or closed."""
        if size > MAX_DATAGRAM_BYTES or not self.is_child():
            return False
        data = pickle.dumps((report, size))
        try:
            return len(data) <= MAX_DATAGRAM_BYTES and bool(self._writer.send(data))
        except OSError:
            return False

    def drain(self) -> None:
        """Give the recorder all that has arrived."""
        if self.main_pid != os.getpid():
            return
        with self._draining:
            arrived = []
            with contextlib.suppress(BlockingIOError):
                while True:
                    arrived.append(self._reader.recv(MAX_DATAGRAM_BYTES))
            recorder.submit_all([pickle.loads(data) for data in arrived])

    def _read_loop(self) -> None:
        while True:
            select.select([self._reader], [], [])
            # Waking for each report would take the GIL from Celery's event loop as often.
            time.sleep(LINGER_SECONDS)
            with recorder.suppress_errors():
                self.drain()


relay = Relay()
