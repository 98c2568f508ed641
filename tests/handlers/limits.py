"""Job types with limits and snoozes, and the schedules that a worker's test asks for."""

import json
import os
import time
from datetime import timedelta
from pathlib import Path

from jobs import Limit, Snooze, enqueue_many, job, schedule
from tests.handlers.worker import NOTES, at_once, note

SCHEDULES = "BACKWAVE_TEST_SCHEDULES"
"""A JSON object from each schedule's name to its cron expression and its argument."""

ran = []


def _record(context, account, seconds=0, gate=None):
    note(f"start {account} {context.job_id} {context.attempt} {time.time()} {os.getpid()}")
    time.sleep(seconds)
    folder = Path(os.environ[NOTES])
    while gate and not any((folder / name).exists() for name in (gate, "everything")):
        time.sleep(0.01)
    note(f"end {account} {context.job_id} {context.attempt} {time.time()} {os.getpid()}")


def _limited(name, /, **limit):
    return job(name, takes_context=True, limit=Limit(**limit))(_record)


serial = _limited("l.serial", running=1, per_argument="account")
pairs = _limited("l.pairs", running=2, per_argument="account")
paced = _limited("l.paced", rate="20/s")
shared_a = _limited("l.shared-a", running=1, name="partner")
shared_b = _limited("l.shared-b", running=1, name="partner")


@job("l.importer")
def importer():
    from tests.scheduling.late import late

    enqueue_many(late.prepare("a", 0.02) for _ in range(8))


@job(
    "l.overrun",
    limit=Limit(running=1),
    timeout=timedelta(seconds=0.3),
    backoff=at_once,
    takes_context=True,
)
def overrun(context, gate=None):
    _record(context, "a", gate=context.attempt == 1 and gate)


@job("l.hourly", limit=Limit(rate="2/h", per_argument="account"))
def hourly(note=None, account="nobody"):
    ran.append((account, note))


@job("l.one", limit=Limit(running=1), max_attempts=2, backoff=at_once, takes_context=True)
def one_at_a_time(context, name, fails=False):
    ran.append(name)
    if fails and context.attempt == 1:
        raise ConnectionError


@job("l.sleepy", max_attempts=1, takes_context=True)
def sleepy(context, snoozes, seconds=0, work=0):
    context.add_tag("seen", "yes")
    time.sleep(work)
    if context.attempt <= snoozes:
        raise Snooze(timedelta(seconds=seconds))
    return context.attempt


@job("l.tick", takes_context=True)
def tick(context, text=""):
    if NOTES in os.environ:
        note(f"tick {context.tick.timestamp():.0f} {text}")
    return [context.tick and context.tick.isoformat(), text]


for name, (cron, text) in json.loads(os.environ.get(SCHEDULES, "{}")).items():
    schedule(name, cron, tick, args=[text], overlap=True)
