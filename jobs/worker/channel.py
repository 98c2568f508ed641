"""The socket between the dispatcher and one executor, and the messages that cross it."""

import pickle
import socket
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from jobs.lifecycle import Transition
from jobs.store.claim import Claim
from jobs.store.finish import AttemptKey

_LENGTH = struct.Struct("!Q")
_READ_SIZE = 64 * 1024


# From the dispatcher


class RunAttempt(NamedTuple):
    claim: Claim


class ConcludeTimeout(NamedTuple):
    """The attempt timed out on another executor. This one only calls the job type's backoff."""

    claim: Claim
    stack: str


class CancelAttempt(NamedTuple):
    key: AttemptKey
    by_operator: bool
    """Otherwise the worker has lost the lease."""


class Announce(NamedTuple):
    """Send ``job_dead_lettered`` for this job."""

    job_id: int


class Exit(NamedTuple):
    pass


# From an executor


class Heartbeat(NamedTuple):
    time_left: dict[AttemptKey, float]
    """Seconds, for attempts that have a timeout."""


class TagAdded(NamedTuple):
    key: AttemptKey
    tag_key: str | None
    value: str


class WarningAdded(NamedTuple):
    key: AttemptKey
    text: str


class Finished(NamedTuple):
    key: AttemptKey
    transition: Transition
    error: str | None = None
    output: str | None = None


class TimedOut(NamedTuple):
    """The handler is past its timeout, and its thread is still running."""

    key: AttemptKey
    stack: str


class Announced(NamedTuple):
    pass


Message = (
    RunAttempt
    | ConcludeTimeout
    | CancelAttempt
    | Announce
    | Exit
    | Heartbeat
    | TagAdded
    | WarningAdded
    | Finished
    | TimedOut
    | Announced
)


class Channel:
    """An executor uses ``send``, which waits. The dispatcher never waits: it queues and flushes."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.is_open = True
        """False once the other end has closed."""
        self.is_broken = False
        """A flush found the other end closed. What it sent before may still be unread."""
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        """Safe on any thread. A closed channel drops the message."""
        data = _frame([message])
        if self.is_open:
            with self._sending, suppress(OSError):
                self.socket.sendall(data)

    def queue(self, messages: Iterable[Message]) -> None:
        self._outgoing += _frame(messages)

    def flush(self) -> bool:
        """Send as much as the socket takes now, and say whether that was everything."""
        try:
            while self._outgoing:
                del self._outgoing[: self.socket.send(self._outgoing)]
        except BlockingIOError:
            return False
        except OSError:
            self.is_broken = True
            self._outgoing.clear()
        return True

    def receive(self) -> list[Message]:
        """The whole messages that one read completes. Call it when the socket is readable."""
        try:
            data = self.socket.recv(_READ_SIZE)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            self.is_open = False
        buffer, start, messages = self._incoming, 0, []
        buffer += data
        while len(buffer) - start >= _LENGTH.size:
            end = start + _LENGTH.size + _LENGTH.unpack_from(buffer, start)[0]
            if end > len(buffer):
                break
            messages += pickle.loads(buffer[start + _LENGTH.size : end])
            start = end
        del buffer[:start]
        return messages

    def close(self) -> None:
        self.is_open = False
        self.socket.close()


def _frame(messages: Iterable[Message]) -> bytes:
    data = pickle.dumps(list(messages), pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data
