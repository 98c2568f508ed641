"""An attempt's log, which keeps its start and its end however much is added."""

from typing import NamedTuple

MAX_LOG_BYTES = 64 * 1024
# It leaves room for the line that marks the cut.
_HALF = MAX_LOG_BYTES // 2 - 50


class LogPart(NamedTuple):
    """A stretch of a log in UTF-8. ``cut`` bytes are missing between its head and its tail."""

    head: bytes
    cut: int = 0
    tail: bytes = b""


class LogBuffer:
    __slots__ = ("_cut", "_head", "_tail")

    def __init__(self) -> None:
        self._head, self._cut, self._tail = bytearray(), 0, bytearray()

    def add(self, data: bytes) -> None:
        room = _HALF - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - _HALF) > 0:
            del self._tail[:excess]
            self._cut += excess

    def extend(self, part: LogPart) -> None:
        """A part with a cut fills both halves, so there is never more than one cut."""
        self.add(part.head + part.tail)
        self._cut += part.cut

    def part(self) -> LogPart:
        return LogPart(bytes(self._head), self._cut, bytes(self._tail))

    def text(self) -> str:
        mark = f"\n[{self._cut:,} bytes cut]\n".encode() if self._cut else b""
        # The cut may go through a character.
        return (self._head + mark + self._tail).decode(errors="ignore")
