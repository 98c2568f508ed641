"""The job types that this process knows, by wire name."""

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from jobs.core.limit import Limit
from jobs.core.signatures import signature_of


@dataclass(frozen=True)
class Handler:
    """What a worker needs to run a job type. It holds no tags: they never affect scheduling."""

    wire_name: str
    function: Callable[..., Any]
    takes_context: bool
    backoff: Callable[[int], timedelta]
    timeout: timedelta | None
    queue: str | None = None
    """Where its jobs go unless they say otherwise."""
    isolated: bool = False
    target: Callable[..., Any] | None = None
    """The user's function, if ``function`` is an adapter that passes the arguments on to it."""
    target_takes_context: bool = False
    after_attempt: Callable[..., None] | None = None
    """An adapter's hook. It gets the context and the ``Finished``, before that is stored."""
    limit: Limit | None = None
    """It always has a name: by default, the wire name."""
    retry_on: tuple[type[BaseException], ...] | None = None
    """``None`` for every exception."""

    @cached_property
    def is_async(self) -> bool:
        """Also behind a decorator that is not."""
        function = self.target or self.function
        return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))

    @property
    def dotted_path(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}"

    @property
    def module(self) -> str:
        """The name of the module that defines the user's function."""
        return getattr(self.target or self.function, "__module__", None) or ""

    def find_mismatch(
        self, error: BaseException, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> str | None:
        """How the arguments fail to fit the signature, if that is what ``error`` is about.

        A decorator may add arguments of its own, so the signature alone does not tell. A function
        whose frame is in the traceback has accepted them.
        """
        function = self.target or self.function
        takes_context = self.target_takes_context if self.target else self.takes_context
        code = getattr(inspect.unwrap(function), "__code__", None)
        if type(error) is not TypeError:
            return None
        if any(frame.f_code is code for frame, _ in traceback.walk_tb(error.__traceback__)):
            return None
        try:
            signature_of(function).bind(*[None] * takes_context, *args, **kwargs)
        except TypeError as mismatch:
            return str(mismatch)
        return None


_handlers: dict[str, Handler] = {}

Finder = Callable[[str], Handler | None]
finders: list[Finder] = []
"""Asked in turn for a wire name that no ``@job`` declared."""


def register(handler: Handler) -> None:
    known = _handlers.get(handler.wire_name)
    if known and not _is_reload(known, handler):
        raise ImproperlyConfigured(
            f"Two job types use the wire name {handler.wire_name!r}: "
            f"{known.dotted_path} and {handler.dotted_path}."
        )
    for other in _handlers.values() if handler.limit else ():
        if other is not known and _limits_conflict(handler.limit, other.limit):
            raise ImproperlyConfigured(
                f"The job types {other.wire_name!r} and {handler.wire_name!r} share a limit by its "
                "name, so they need the same running and rate, and per_argument in both or neither."
            )
    _handlers[handler.wire_name] = handler


def find(wire_name: str) -> Handler | None:
    if handler := _handlers.get(wire_name):
        return handler
    return next(filter(None, (finder(wire_name) for finder in finders)), None)


def declared(wire_name: str) -> Handler | None:
    """Like ``find`` for a ``@job`` alone, so it imports nothing."""
    return _handlers.get(wire_name)


def isolated_wire_names() -> list[str]:
    return [name for name, handler in _handlers.items() if handler.isolated]


def limited_wire_names() -> list[str]:
    return [name for name, handler in _handlers.items() if handler.limit]


def declaring_modules() -> list[str]:
    """What another process must import to know the same job types."""
    modules = {getattr(handler.function, "__module__", "") for handler in _handlers.values()}
    return sorted(modules & sys.modules.keys() - {"__main__"})


def declared_queues() -> set[str]:
    return {handler.queue for handler in _handlers.values() if handler.queue}


def _limits_conflict(one: Limit | None, other: Limit | None) -> bool:
    if not (one and other and one.name == other.name):
        return False
    return len({(x.running, x.parsed_rate, bool(x.per_argument)) for x in (one, other)}) > 1


def _is_reload(known: Handler, new: Handler) -> bool:
    """A module that is imported again, say after a failed import, declares the same code again."""
    codes = [getattr(handler.function, "__code__", None) for handler in (known, new)]
    return (
        known.dotted_path == new.dotted_path and codes[0] == codes[1] and codes[0] is not codes[1]
    )
