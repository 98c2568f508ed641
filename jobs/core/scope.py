"""Scopes: which jobs exist, for the code that is running."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import ClassVar
from uuid import UUID

from jobs.core.tags import checked_key, checked_value

MAX_VALUES = 10_000


class JobScope:
    """The jobs that have this key with one of these values. No values means no jobs."""

    ALL: ClassVar["JobScope"]

    __slots__ = ("key", "values")

    def __init__(self, key: str, values: Iterable[str | int | UUID]) -> None:
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"A scope takes a list of values, not {type(values).__name__}.")
        if len(given := list(islice(values, MAX_VALUES + 1))) > MAX_VALUES:
            raise ValueError(f"A scope takes at most {MAX_VALUES:,} values.")
        if wrong := [
            each for each in given if not (isinstance(each, str) or type(each) in (int, UUID))
        ]:
            kind = type(wrong[0]).__name__
            raise TypeError(f"A scope's values are text, integers or UUIDs, not {kind}.")
        self.key = checked_key(key)
        self.values = frozenset(
            checked_value(each if isinstance(each, str) else str(each)) for each in given
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JobScope) and (self.key, self.values) == (other.key, other.values)

    def __hash__(self) -> int:
        return hash((self.key, self.values))

    def __repr__(self) -> str:
        return f"JobScope({self.key!r}, {sorted(self.values)})" if self.key else "JobScope.ALL"


JobScope.ALL = object.__new__(JobScope)
JobScope.ALL.key, JobScope.ALL.values = "", frozenset()

Scopes = tuple[JobScope, ...]
"""A job must be in each."""

_current: ContextVar[Scopes] = ContextVar("backwave_scopes", default=())


def current_scopes() -> Scopes:
    return _current.get()


def scoped(scope: JobScope) -> AbstractContextManager[None]:
    """Inside, every read and operation sees only these jobs, or raises ``PermissionDenied``.

    A scope inside another can only narrow it.
    """
    if not isinstance(scope, JobScope):
        raise TypeError(f"scoped() takes a JobScope, not {type(scope).__name__}.")
    return using_scopes((*_current.get(), scope) if scope.key else _current.get())


@contextmanager
def unscoped() -> Iterator[None]:
    """For work on jobs that are known to be in the scope, and for writing the audit log."""
    with using_scopes(()):
        yield


@contextmanager
def using_scopes(scopes: Scopes) -> Iterator[None]:
    token = _current.set(scopes)
    try:
        yield
    finally:
        _current.reset(token)


def scope_digest() -> str | None:
    """What a search or a prepared action remembers of the scope that it was made in."""
    scopes = sorted(set(map(repr, _current.get())))
    return hashlib.sha256(repr(scopes).encode()).hexdigest()[:32] if scopes else None
