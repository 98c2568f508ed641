"""Job types for the worker's tests. They speak to the test through files."""

import asyncio
import contextlib
import os
import time
from datetime import timedelta
from pathlib import Path

from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.dispatch import receiver

from jobs import JobTags, Permanent, current_job, job, job_dead_lettered

NOTES = "BACKWAVE_TEST_NOTES"


def at_once(failures):
    return timedelta(0)


def note(text):
    with (Path(os.environ[NOTES]) / "notes").open("a") as notes:
        notes.write(f"{text}\n")


@job("w.echo", labels=["echo"])
def echo(value=None):
    return value


@job("w.mark")
def mark(text):
    note(text)


@job("w.flaky", max_attempts=3, backoff=at_once, takes_context=True)
def flaky(context, name, failures):
    note(f"{name}{context.attempt}")
    context.add_tag("attempt", str(context.attempt))
    if context.attempt <= failures:
        raise ConnectionError(f"No luck for {name}.")


@job("w.permanent")
def permanent(message="Never."):
    raise Permanent(message)


def wait_at_gate(context, gate, heed=False):
    context.add_tag("attempt", str(context.attempt))
    note(f"{gate} {context.attempt} {os.getpid()}")
    folder = Path(os.environ[NOTES])
    gates = [folder / name for name in (gate, f"{gate}{context.attempt}", "everything")]
    while not any(gate.exists() for gate in gates):
        if heed and context.cancelled:
            raise InterruptedError
        time.sleep(0.01)
    return context.attempt


@job("w.gated", takes_context=True, max_attempts=2, backoff=at_once)
def gated(context, gate, heed=False):
    """Runs until the test opens ``gate`` for every attempt, or for this one."""
    return wait_at_gate(context, gate, heed)


@job("w.stuck", takes_context=True, max_attempts=1, timeout=0.5)
def stuck(context, gate):
    wait_at_gate(context, gate)
    context.add_label("late")
    note("late")


@job("w.async", takes_context=True)
async def counts_groups(context):
    await asyncio.sleep(0)
    current_job().add_label("awaited")
    return await Group.objects.acount()


loops = []


@job("w.async-loop")
async def notes_its_loop():
    loops.append(asyncio.get_running_loop())


@job("w.async-stuck", takes_context=True, max_attempts=1, timeout=0.2)
async def async_stuck(context):
    try:
        await asyncio.sleep(600)
    finally:
        context.add_label("unwound")


@job("w.orm", max_attempts=1)
def creates_group(name, then_fail=False):
    Group.objects.create(name=name)
    if then_fail:
        raise RuntimeError


@job("w.bad-sql", max_attempts=1)
def bad_sql(name):
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s FROM no_such_table", [name])


@job("w.leaks")
def leaks_transaction():
    connection.leaked = transaction.atomic()
    connection.leaked.__enter__()
    Group.objects.create(name="uncommitted")


@job("w.parent", takes_context=True)
def parent(context):
    context.add_tag("batch", "7")
    other = JobTags.EMPTY.with_tag("tenant", "9")
    return [echo.enqueue(), echo.using(tags=other).enqueue()]


@job("w.async-parent")
async def async_parent():
    return [await echo.aenqueue()]


@contextlib.contextmanager
def tracker(context):
    note(f"enter {context.job_id}")
    try:
        yield
    except Exception as error:
        note(f"saw {type(error).__name__}")


@receiver(job_dead_lettered)
def _note_dead_letter(job, **kwargs):
    if NOTES in os.environ and job.wire_name in ("w.permanent", "x.killer"):
        note(f"dead {job.id} {job.state} {job.error_type}")


ODD_MESSAGES = {"nul": "a\0b", "surrogate": "a\ud800b", "huge": "x" * 5_000_000}


@job("w.odd", max_attempts=1)
def odd(kind):
    raise ValueError(ODD_MESSAGES[kind])


@job("w.exits", max_attempts=1)
def exits():
    raise SystemExit(3)


@job("w.object")
def returns_object():
    return object()


@job("w.bad-tag", takes_context=True)
def bad_tag(context):
    context.add_tag("tenant", 42)
    context.add_label("")
    context.add_label("fine")


@job("w.slow-retry", backoff=lambda failures: timedelta(hours=failures))
def slow_retry():
    raise OSError


@job("w.bad-backoff", backoff=lambda failures: 1 / 0)
def bad_backoff():
    raise OSError


@job("w.report", queue="reports", labels=["billing", "report"], takes_context=True)
def report(context):
    context.add_label("processed")
    context.add_label("billing")
    context.add_tag("amount-band", "high")
