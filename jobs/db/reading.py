"""Read snapshots: several reads that see one state of the database, within a time limit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db import OperationalError

from jobs import db
from jobs.errors import QueryTimeout

QUERY_CANCELED = "57014"
# PostgreSQL's largest statement_timeout, in milliseconds.
LONGEST_TIMEOUT = 2**31 - 1

T = TypeVar("T")

Begun = tuple[datetime, bool]
"""A snapshot's ``now`` and ``isolated``."""


class Deadline:
    """When a snapshot's reads must have ended."""

    def __init__(self, limit: timedelta | None) -> None:
        self._seconds = limit.total_seconds() if limit else math.inf
        self.restart()

    def restart(self) -> None:
        self._at = time.monotonic() + self._seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        left, self._at = self._at - time.monotonic(), math.inf
        try:
            yield
        finally:
            self._at = time.monotonic() + left

    def has_passed(self) -> bool:
        return time.monotonic() > self._at

    def guard(self, execute: Callable[..., Any], *statement: Any) -> Any:
        """Check before each statement: neither database stops a long series of short ones."""
        if self.has_passed():
            raise self.error()
        return execute(*statement)

    def error(self) -> QueryTimeout:
        return QueryTimeout(f"The query took longer than {self._seconds:g} s.")


@dataclass(frozen=True, slots=True)
class ReadSnapshot:
    now: datetime
    isolated: bool
    """False inside a caller's PostgreSQL transaction, where each statement may see newer rows."""
    deadline: Deadline = field(repr=False)
    cached: dict[object, Any] = field(repr=False)


_current: ContextVar[ReadSnapshot | None] = ContextVar("backwave_snapshot", default=None)
# What each of this process's open snapshots has cached. One is listed before it begins.
_open: dict[Deadline, dict[object, Any]] = {}


def now() -> datetime:
    """The database's current time. Inside ``snapshot()``, the time at which that began."""
    current = _current.get()
    return current.now if current else db.now()


def once_per_snapshot(make: Callable[[ReadSnapshot], T]) -> T:
    """Call ``make`` once for the open snapshot, and return that result from then on."""
    current = _current.get()
    assert current, "Only inside snapshot()."
    if make not in current.cached:
        current.cached[make] = make(current)
    cached: T = current.cached[make]
    return cached


def keep_for_other_snapshots(key: object, value: object) -> None:
    """Each other open snapshot finds the value in its ``cached``, unless it has one by that key."""
    current = _current.get()
    for deadline, cached in _open.copy().items():
        if not current or deadline is not current.deadline:
            cached.setdefault(key, value)


@contextmanager
def snapshot(time_limit: timedelta | None = None) -> Iterator[ReadSnapshot]:
    """Read consistently; do not write. Past ``time_limit``, a read raises ``QueryTimeout``.

    A nested block shares the outer one's snapshot and time limit.
    """
    if current := _current.get():
        yield current
        return
    begin = _begin_postgres if db.is_postgres() else _begin_sqlite
    deadline = Deadline(time_limit)
    cached = _open[deadline] = {}
    try:
        with (
            begin(time_limit, deadline) as (began, isolated),
            db.connection().execute_wrapper(deadline.guard),
        ):
            current = ReadSnapshot(began, isolated, deadline, cached)
            token = _current.set(current)
            try:
                deadline.restart()
                yield current
            finally:
                _current.reset(token)
    except OperationalError as error:
        if time_limit and _was_stopped(error.__cause__):
            raise deadline.error() from None
        raise
    finally:
        _open.pop(deadline).clear()


@contextmanager
def _begin_postgres(time_limit: timedelta | None, deadline: Deadline) -> Iterator[Begun]:
    connection = db.connection()
    isolated = connection.get_autocommit()
    setup = [
        f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ, ' if isolated else ''}READ ONLY",
        # Compiling costs more than it saves on these reads. SET LOCAL also suits PgBouncer.
        "SET LOCAL jit = off",
        "SELECT statement_timestamp()",
    ]
    if time_limit:
        milliseconds = min(time_limit // timedelta(milliseconds=1) or 1, LONGEST_TIMEOUT)
        setup.append(f"SET LOCAL statement_timeout = {milliseconds}")
    one_by_one = connection.features.uses_server_side_binding  # type: ignore[attr-defined]
    with db.atomic(sqlite_mode="DEFERRED"):
        with connection.cursor() as cursor:
            for statement in setup if one_by_one else ["; ".join(setup)]:
                cursor.execute(statement)
                while not cursor.description and cursor.nextset():
                    pass
                if cursor.description:
                    (began,) = cursor.fetchone()
        yield db.test_time() or began, isolated
        # Undoes the settings, which would otherwise stay with the caller's transaction.
        connection.set_rollback(not isolated)


@contextmanager
def _begin_sqlite(time_limit: timedelta | None, deadline: Deadline) -> Iterator[Begun]:
    with db.atomic(sqlite_mode="DEFERRED"), ExitStack() as stack:
        if time_limit:
            raw = db.connection().connection
            raw.set_progress_handler(deadline.has_passed, 20_000)
            stack.callback(raw.set_progress_handler, None, 0)
        yield db.now(), True


def _was_stopped(cause: BaseException | None) -> bool:
    return (
        getattr(cause, "sqlstate", None) == QUERY_CANCELED
        or getattr(cause, "sqlite_errorname", None) == "SQLITE_INTERRUPT"
    )
