"""The job types that this process knows, by wire name."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured


@dataclass(frozen=True, slots=True)
class Handler:
    """What a worker needs to run a job type. It holds no tags: they never affect scheduling."""

    wire_name: str
    function: Callable[..., Any]
    takes_context: bool
    backoff: Callable[[int], timedelta]
    timeout: timedelta | None
    queue: str | None = None
    """Where its jobs go unless they say otherwise."""

    @property
    def dotted_path(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}"


_handlers: dict[str, Handler] = {}

finders: list[Callable[[str], Handler | None]] = []
"""Asked in turn for a wire name that no ``@job`` declared."""


def register(handler: Handler) -> None:
    known = _handlers.get(handler.wire_name)
    if known and not _is_reload(known, handler):
        raise ImproperlyConfigured(
            f"Two job types use the wire name {handler.wire_name!r}: "
            f"{known.dotted_path} and {handler.dotted_path}."
        )
    _handlers[handler.wire_name] = handler


def find(wire_name: str) -> Handler | None:
    found = (finder(wire_name) for finder in finders)
    return _handlers.get(wire_name) or next(filter(None, found), None)


def declared_queues() -> set[str]:
    return {handler.queue for handler in _handlers.values() if handler.queue}


def _is_reload(known: Handler, new: Handler) -> bool:
    """A module that is imported again, say after a failed import, declares the same code again."""
    codes = [getattr(handler.function, "__code__", None) for handler in (known, new)]
    return (
        known.dotted_path == new.dotted_path and codes[0] == codes[1] and codes[0] is not codes[1]
    )
