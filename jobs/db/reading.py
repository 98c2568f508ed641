"""Several reads that see one moment of the database, within a time limit."""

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


class Clock:
    """The time that a snapshot's reads have left."""

    def __init__(self, limit: timedelta | None) -> None:
        self._seconds = limit.total_seconds() if limit else math.inf
        self.restart()

    def restart(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        left, self._deadline = self._deadline - time.monotonic(), math.inf
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left

    def has_run_out(self) -> bool:
        return time.monotonic() > self._deadline

    def guard(self, execute: Callable[..., Any], *statement: Any) -> Any:
        """Neither database stops a long series of short statements."""
        if self.has_run_out():
            raise self.error()
        return execute(*statement)

    def error(self) -> QueryTimeout:
        return QueryTimeout(f"The query took longer than {self._seconds:g} s.")


@dataclass(frozen=True, slots=True)
class ReadSnapshot:
    now: datetime
    isolated: bool
    """False inside a caller's PostgreSQL transaction, where each statement may see newer rows."""
    clock: Clock = field(repr=False)
    made: dict[object, Any] = field(default_factory=dict, repr=False)


_moment: ContextVar[ReadSnapshot | None] = ContextVar("backwave_moment", default=None)


def now() -> datetime:
    """The database's clock, which stands still inside ``snapshot()``."""
    moment = _moment.get()
    return moment.now if moment else db.now()


def once(make: Callable[[ReadSnapshot], T]) -> T:
    """What ``make`` gives for the open snapshot, which keeps it."""
    moment = _moment.get()
    assert moment, "Only inside snapshot()."
    if make not in moment.made:
        moment.made[make] = make(moment)
    made: T = moment.made[make]
    return made


@contextmanager
def snapshot(time_limit: timedelta | None = None) -> Iterator[ReadSnapshot]:
    """Read consistently; do not write. Past ``time_limit``, a read raises ``QueryTimeout``.

    A nested block shares the outer one's moment and limit.
    """
    if moment := _moment.get():
        yield moment
        return
    begin = _begin_postgres if db.is_postgres() else _begin_sqlite
    clock = Clock(time_limit)
    try:
        with begin(time_limit, clock) as moment, db.connection().execute_wrapper(clock.guard):
            token = _moment.set(moment)
            try:
                clock.restart()
                yield moment
            finally:
                _moment.reset(token)
                moment.made.clear()
    except OperationalError as error:
        if time_limit and _was_stopped(error.__cause__):
            raise clock.error() from None
        raise


@contextmanager
def _begin_postgres(time_limit: timedelta | None, clock: Clock) -> Iterator[ReadSnapshot]:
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
        yield ReadSnapshot(began, isolated, clock)
        # Undoes the settings, which would otherwise stay with the caller's transaction.
        connection.set_rollback(not isolated)


@contextmanager
def _begin_sqlite(time_limit: timedelta | None, clock: Clock) -> Iterator[ReadSnapshot]:
    with db.atomic(sqlite_mode="DEFERRED"), ExitStack() as stack:
        if time_limit:
            raw = db.connection().connection
            raw.set_progress_handler(clock.has_run_out, 20_000)
            stack.callback(raw.set_progress_handler, None, 0)
        yield ReadSnapshot(db.now(), True, clock)


def _was_stopped(cause: BaseException | None) -> bool:
    return (
        getattr(cause, "sqlstate", None) == QUERY_CANCELED
        or getattr(cause, "sqlite_errorname", None) == "SQLITE_INTERRUPT"
    )
