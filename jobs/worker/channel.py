"""The sockets between the dispatcher and one executor.

An executor writes each report at once, so that the report survives it. But the dispatcher does not
watch for reports: it reads them when it is woken, and several times a second. A batch of short
jobs therefore wakes it once, and shares one commit.
"""

import pickle
import selectors
import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_args

from jobs.worker.messages import Command, Report
from jobs.worker.processes import Sockets

# The number of a message's class, and the length of its fields.
_HEADER = struct.Struct("!BQ")
_READ_SIZE = 64 * 1024
_MAX_READS = 16
_WAKE_UP = b"\0"
_DUMP_SECONDS = 0.3

# Pickling a class takes longer than a short job does, so a message names its class by number.
_TYPES = get_args(Command | Report)
_NUMBERS = {cls: number for number, cls in enumerate(_TYPES)}


class _End:
    def __init__(self, sockets: Sockets) -> None:
        self.sockets = sockets
        self.is_open = True
        """False once either end has closed."""
        self._incoming = bytearray()
        for each in sockets:
            each.setblocking(False)

    def close(self) -> None:
        self.is_open = False
        self.sockets.close()

    def _read(self, source: socket.socket) -> bytes:
        try:
            data = source.recv(_READ_SIZE)
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        self.is_open &= bool(data)
        return data

    def _receive(self, source: socket.socket) -> list[Any]:
        """The whole messages that have arrived."""
        buffer, start, messages = self._incoming, 0, []
        # The limit keeps a handler that never stops adding tags from holding up its reader.
        for _ in range(_MAX_READS):
            buffer += (data := self._read(source))
            if len(data) < _READ_SIZE:
                break
        while (fields_at := start + _HEADER.size) <= len(buffer):
            number, length = _HEADER.unpack_from(buffer, start)
            if fields_at + length > len(buffer):
                break
            start = fields_at + length
            messages.append(tuple.__new__(_TYPES[number], pickle.loads(buffer[fields_at:start])))
        del buffer[:start]
        return messages


class ExecutorEnd(_End):
    def __init__(self, sockets: Sockets) -> None:
        super().__init__(sockets)
        self.sending = threading.RLock()
        self.is_writing = False
        """Under ``sending``: a finalizer or a signal handler has interrupted this thread's send."""
        # The system may grant less. Each report takes about a kilobyte of it, however short.
        with suppress(OSError):
            sockets.reports.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _MAX_READS * _READ_SIZE)

    def receive(self) -> list[Command]:
        return self._receive(self.sockets.commands)

    def send(self, report: Report) -> None:
        """Safe on any thread. It waits while the socket is full, and a closed one drops it."""
        data = memoryview(_frame(report))
        if not self.is_open:  # Checked before the lock, which a forked child may find taken.
            return
        with self.sending:
            if self.is_writing:  # It would land in the middle of another report.
                return
            try:
                self.is_writing = True
                self._write(data)
            finally:
                self.is_writing = False

    def wake_dispatcher(self) -> None:
        with suppress(OSError):
            self.sockets.commands.send(_WAKE_UP)

    def _write(self, data: memoryview) -> None:
        while data and self.is_open:
            try:
                data = data[self.sockets.reports.send(data) :]
            except BlockingIOError:
                self.wake_dispatcher()
                self._wait_until_writable()
            except OSError:
                return

    def _wait_until_writable(self) -> None:
        with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
            selector.register(self.sockets.reports, selectors.EVENT_WRITE)
            selector.select(1)


class DispatcherEnd(_End):
    """Nothing here waits for the executor, except ``read_stack_dump`` for a moment."""

    def __init__(self, sockets: Sockets) -> None:
        super().__init__(sockets)
        self.is_broken = False
        """A send found the other end closed. What it sent before may still be unread."""
        self._outgoing = bytearray()

    def send(self, commands: Sequence[Command]) -> bool:
        """Send as much as the socket takes now, and say whether nothing is left waiting."""
        self._outgoing += b"".join(map(_frame, commands))
        try:
            while self._outgoing:
                del self._outgoing[: self.sockets.commands.send(self._outgoing)]
        except BlockingIOError:
            return False
        except OSError:
            self.is_broken = True
            self._outgoing.clear()
        return True

    def clear_wake_ups(self) -> None:
        self._read(self.sockets.commands)

    def receive(self) -> list[Report]:
        return self._receive(self.sockets.reports)

    def read_stack_dump(self) -> str:
        """What ``faulthandler`` writes in the next moment."""
        dump, deadline = b"", time.monotonic() + _DUMP_SECONDS
        with selectors.DefaultSelector() as selector:
            selector.register(self.sockets.commands, selectors.EVENT_READ)
            while self.is_open and (left := deadline - time.monotonic()) > 0:
                if not selector.select(min(left, _DUMP_SECONDS / 10) if dump else left):
                    break
                dump += self._read(self.sockets.commands).replace(_WAKE_UP, b"")
        return dump.decode(errors="replace")


def _frame(message: Command | Report) -> bytes:
    fields = pickle.dumps(message[:])
    return _HEADER.pack(_NUMBERS[type(message)], len(fields)) + fields
