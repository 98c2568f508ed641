"""The recorder's writes, on the connection of the thread that calls them.

The store is imported late, because a Celery app imports this before Django has loaded its models.
"""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from django import db
from django.apps import apps
from django.core.exceptions import AppRegistryNotReady

from jobs.codec.encoding import error_type_of
from jobs.integrations.celery import host_tests
from jobs.integrations.celery.store.reports import Heartbeat, Report

if TYPE_CHECKING:
    from jobs.integrations.celery.store.recording import WriteResult

T = TypeVar("T")

UNREACHABLE = (db.Error, AppRegistryNotReady)
"""After one of these, the same reports may be written later."""


class Recorded(NamedTuple):
    results: list["WriteResult"]
    dropped: list[str]
    """The type of the error, for each report that can never be written."""


def record(reports: Sequence[Report]) -> Recorded:
    """Raise if the database is unreachable. A report that it refuses holds up no other."""
    try:
        return Recorded(_write(reports), [])
    except Exception as error:
        is_refused = isinstance(error, db.DataError | db.IntegrityError)
        if isinstance(error, UNREACHABLE) and not is_refused:
            raise
        if len(reports) == 1:
            return Recorded([], [error_type_of(error)])
    one_by_one = [record([report]) for report in reports]
    return Recorded(
        [result for each in one_by_one for result in each.results],
        [cause for each in one_by_one for cause in each.dropped],
    )


def record_heartbeat(heartbeat: Heartbeat) -> None:
    from jobs.integrations.celery.store.workers import write_heartbeat

    _with_connection(partial(write_heartbeat, heartbeat))


def disconnect() -> None:
    with contextlib.suppress(Exception):
        db.connections.close_all()


def _write(reports: Sequence[Report]) -> list["WriteResult"]:
    if not reports:
        return []
    apps.check_apps_ready()
    from jobs.integrations.celery.store.recording import write_reports

    result = _with_connection(partial(write_reports, reports))
    return [result] if result else []


def _with_connection(write: Callable[[], T]) -> T | None:
    try:
        return None if host_tests.would_reach_real_database() else write()
    except db.Error:
        # The connection may only have gone stale while it was idle.
        disconnect()
        return None if host_tests.would_reach_real_database() else write()
