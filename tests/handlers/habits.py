"""Handlers written as they would be in a script."""

import asyncio
import os
import signal
import tempfile
import time
from contextlib import suppress
from multiprocessing import get_context

import tenacity
from django.db import connection, connections
from django.utils import timezone, translation

from jobs import Cancelled, Permanent, Snooze, job
from tests.handlers.worker import note, wait_at_gate

ERRORS = {
    "timeout": TimeoutError,
    "key": KeyError,
    "assert": AssertionError,
    "permanent": Permanent,
    "cancel": Cancelled,
    "snooze": lambda text: Snooze(30),
}
_folders = []


@job("h.careless", max_attempts=2)
def careless(name):
    with suppress(Exception):
        raise ERRORS[name]("")


@job("h.grouped", max_attempts=2)
async def grouped(*names):
    async def fail(name):
        raise ERRORS[name](f"about {name}")

    async with asyncio.TaskGroup() as group:
        for name in names:
            group.create_task(fail(name))


@job("h.retried", max_attempts=1)
@tenacity.retry(stop=tenacity.stop_after_attempt(2))
def retried(name):
    raise ERRORS[name](f"about {name}")


@job("h.looks", takes_context=True)
def looks(context, gate):
    wait_at_gate(context, gate)
    while not context.cancelled:
        time.sleep(0.01)
    return {"done": 23}


@job("h.mails", max_attempts=1)
def mails():
    note("mail")
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)


@job("h.folder", isolated=True)
def makes_folder():
    _folders.append(tempfile.TemporaryDirectory())
    return _folders[0].name


@job("h.hangs", isolated=True, timeout=0.2, max_attempts=1)
def hangs():
    time.sleep(600)


def _query(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


@job("h.litters", max_attempts=1)
def litters():
    """Returns what it found, and leaves all of that changed."""
    found = {
        "language": translation.get_language(),
        "zone": timezone.get_current_timezone_name(),
        "marked": hasattr(connection, "marked"),
        "autocommit": connection.get_autocommit(),
    }
    if connection.vendor == "postgresql":
        for name in ("TimeZone", "role", "search_path", "work_mem"):
            found[name] = _query(f"SHOW {name}")
        locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7"
        found["locks"] = _query(f"{locks} AND pid = pg_backend_pid()")
        found["pid"] = _query("SELECT pg_backend_pid()")
        _query("SET TIME ZONE 'Asia/Tokyo'; RESET ROLE; SET work_mem = 64; SET search_path = x")
        _query("SELECT pg_advisory_lock(7); LISTEN litter; PREPARE litter AS SELECT")
    _query("CREATE TEMPORARY TABLE litter (id int)")
    connection.set_autocommit(False)
    _query("SELECT 1")
    connection.marked = True
    translation.activate("de")
    timezone.activate("Asia/Tokyo")
    return found


@job("h.queries", max_attempts=1)
def queries(seconds=0):
    return _query(f"SELECT pg_backend_pid() FROM pg_sleep({seconds})")


@job("h.forks", max_attempts=1)
def forks():
    own = queries()
    connections.close_all()
    with get_context("fork").Pool(1) as pool:
        return own, pool.apply(_query, ["SELECT pg_backend_pid()"]), queries(), os.getpid()
