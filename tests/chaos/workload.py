"""The jobs of a chaos run: ordinary ones, scheduled ones, and four that are faults themselves."""

import asyncio
import ctypes
import itertools
import os
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.contrib.auth.models import Group
from django.db import Error

from jobs import JobTags, Limit, Permanent, Snooze, enqueue_many, job, schedule
from tests.chaos.record import note_event, note_key, note_process

BUDGET = 1000
MAX_MEMORY_MB = 160
# The hold is longer than the timeout, and than a lease with the wait before its recovery.
TIMEOUT, GIL_HOLD = 3, 4
# How many more jobs are enqueued when the workers ran out before a fault could strike.
TOP_UP = 100
LIMIT = Limit(running=2, rate="15/s", per_argument="account")
ACCOUNTS = 8
# An account's jobs come this many in a row, so that they press against its limit.
BURST = 10
SCHEDULE, KEYED_SCHEDULE = "every-second", "keyed"

chaos_job = partial(
    job, max_attempts=BUDGET, backoff=lambda _: timedelta(milliseconds=20), takes_context=True
)
_kept = []


def _begin(context):
    note_event(context, "started")
    context.add_tag("attempt", str(context.attempt))


def _succeed(context):
    note_event(context, "returned")
    return context.attempt


def _work(context, seconds, failures, doomed, snoozes=0):
    _begin(context)
    time.sleep(seconds)
    return _end(context, failures, doomed, snoozes)


def _end(context, failures, doomed, snoozes):
    if failures < context.attempt <= failures + snoozes:
        note_event(context, "snoozed")
        raise Snooze(0.02)
    if context.attempt <= failures:
        note_event(context, "ConnectionError")
        raise ConnectionError
    if doomed:
        note_event(context, "jobs.Permanent")
        raise Permanent
    return _succeed(context)


plain = chaos_job("plain")(_work)
timed = chaos_job("timed", timeout=TIMEOUT)(_work)
quick = chaos_job("quick")(_work)


@chaos_job("orm")
def orm(context, seconds, **ending):
    _begin(context)
    with suppress(Error):  # The database may be restarting.
        Group.objects.exists()
    return _end(context, **ending)


@chaos_job("async")
async def awaiting(context, seconds, **ending):
    _begin(context)
    await asyncio.sleep(seconds)
    return _end(context, **ending)


@chaos_job("limited", limit=LIMIT)
def limited(context, account, **work):
    note_key(context, "account", account)
    return _work(context, **work)


@chaos_job("once")
def once(context, key, **work):
    note_key(context, "unique", key)
    return _work(context, **work)


@chaos_job("tick")
def tick(context, name=""):
    note_key(context, "tick", f"{name}{context.tick.timestamp():.0f}")
    _begin(context)
    return _succeed(context)


schedule(SCHEDULE, "* * * * * *", tick, overlap=True)
keyed_tick = tick.using(unique="held-by-the-host")
schedule(KEYED_SCHEDULE, "* * * * * *", keyed_tick, args=["keyed-"])


@chaos_job("overrun", timeout=0.5, limit=Limit(running=LIMIT.running, per_argument="account"))
def overrun(context, account):
    """It goes on past its first timeout, until it ends or its executor is killed."""
    note_key(context, "account", account)
    _begin(context)
    for _ in range(40 * (context.attempt == 1)):
        time.sleep(0.05)
        note_event(context, "alive")
    return _succeed(context) if context.attempt > 1 else None


@chaos_job("gil-hog")
def gil_hog(context):
    _begin(context)
    # PyDLL keeps the GIL during the call, as a long regular expression does, but needs no CPU.
    ctypes.PyDLL(None).sleep(GIL_HOLD)
    return _succeed(context)


@chaos_job("hung-handler", timeout=0.5)
def hung_handler(context):
    """It hangs on a shared executor, and then on an isolated one."""
    _begin(context)
    if context.attempt <= 2:
        with subprocess.Popen(["sleep", "3600"]) as child:
            note_process("subprocess", child.pid, context.job_id)
        raise AssertionError("The subprocess was killed without its executor.")
    return _succeed(context)


@chaos_job("memory-hog")
def memory_hog(context):
    _begin(context)
    note_process("executor", os.getpid(), context.job_id)
    _kept.append(b"x" * MAX_MEMORY_MB * 2**20)
    return _succeed(context)


class Workload:
    def __init__(self, record, random):
        self.enqueued = set()
        self._record = record
        self._random = random
        self._limited = itertools.count()

    @property
    def backlog(self):
        return len(self.enqueued) - len(self._record.finished)

    def enqueue(self, count):
        """That many new jobs, and some duplicates."""
        goal = len(self.enqueued) + count
        while (missing := goal - len(self.enqueued)) > 0:
            self.enqueued.update(enqueue_many(self._prepare() for _ in range(missing)))

    def top_up(self):
        if self.backlog < TOP_UP:
            self.enqueue(TOP_UP)

    def enqueue_among_others(self, *jobs):
        """So that they have neighbours, whichever worker claims them."""
        others = [self._prepare() for _ in range(TOP_UP)]
        ids = enqueue_many([*others[: TOP_UP // 2], *jobs, *others[TOP_UP // 2 :]])
        self.enqueued.update(ids)
        return ids[TOP_UP // 2 :][: len(jobs)]

    def _prepare(self):
        random = self._random
        tags = JobTags.EMPTY.with_tag("tenant", str(random.randrange(50)))
        work = {
            "seconds": round(min(random.expovariate(1 / 0.02), 0.2), 3),
            "failures": random.choices([0, 1, 2], [90, 8, 2])[0],
            "doomed": random.random() < 0.02,
            "snoozes": random.choices([0, 1, 3], [95, 4, 1])[0],
        }
        types = [plain, quick, orm, awaiting, timed, limited, once]
        job_type = random.choices(types, [25, 15, 10, 10, 25, 10, 5])[0]
        order = {
            "priority": random.choice([0, 0, 0, 1]),
            "fair_key": random.choice([None, 1, 2, 3]),
        }
        if job_type is quick:
            work["seconds"] = 0
        elif job_type is limited:
            work["account"] = next(self._limited) // BURST % ACCOUNTS
        elif job_type is once:
            # Most keys come several times: while their job waits or runs, and after it.
            work["key"] = len(self.enqueued) // 50 + random.randrange(40)
            job_type = once.using(unique=work["key"], unique_for=timedelta(days=1))
        return job_type.using(tags=tags, **order).prepare(**work)
