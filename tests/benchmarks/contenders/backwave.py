"""Our jobs carry 4 tags, add 1 as they run, and are encrypted, unless UNTAGGED or CLEAR is set.

With ISOLATED set, each runs in a process of its own. With FAILING set, each fails in the same way
and becomes a dead letter, which a receiver hears of if that is "heard". With KEYS set, jobs take
turns over that many keys, each of which runs one at a time. With RATE set, they share that limit.
"""

import itertools
import os

import dj_database_url
import django
from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import connection

import jobs
from jobs import JobTags, enqueue_many, job
from tests.benchmarks.contenders import meter

TAGGED = not os.environ.get("UNTAGGED")
LABELS = ["billing", "report"] if TAGGED else []
# The last release runs this file too, and does not know the argument.
ISOLATION = {"isolated": True} if os.environ.get("ISOLATED") else {}
FAILING = os.environ.get("FAILING")
BUDGET = {"max_attempts": 1} if FAILING else {}
LIMIT = {"limit": jobs.Limit(running=1, per_argument="key")} if meter.KEYS else {}
if rate := os.environ.get("RATE"):
    LIMIT = {"limit": jobs.Limit(rate=rate)}


@job("no-op", queue="bench", labels=LABELS, takes_context=True, **ISOLATION, **BUDGET, **LIMIT)
def no_op(context, sent, key=None):
    context.add_label("processed")
    meter.ran(sent)
    if FAILING:
        raise KeyError("card")


if os.environ.get("HELD"):

    @job("held", queue="bench", limit=jobs.Limit(rate="1/h"))
    def held():
        """With HELD set, that many of these are enqueued in front of the others."""


class Backwave:
    def __init__(self, url):
        settings.DATABASES["default"]["NAME"] = dj_database_url.parse(url)["NAME"]
        if os.environ.get("CLEAR"):
            settings.BACKWAVE["ENCRYPTION_KEYS"] = []
        django.setup()
        jobs.job_dead_lettered.receivers.clear()  # Those of the tests.
        if FAILING == "heard":
            jobs.job_dead_lettered.connect(lambda **_: None, weak=False)
        self.numbers = itertools.count()

    def connect(self):
        connection.ensure_connection()

    def enqueue(self, sent):
        self._configured().enqueue(sent)

    def enqueue_many(self, count):
        if in_front := int(os.environ.pop("HELD", 0)):
            enqueue_many(held.prepare() for _ in range(in_front))
        keys = [[meter.next_key()] if meter.KEYS else [] for _ in range(count)]
        enqueue_many([self._configured().prepare(0, *key) for key in keys])

    def work(self, concurrency=None):
        tuning = [f"--concurrency={concurrency}"] if concurrency else []
        execute_from_command_line(["manage.py", "backwave_worker", "--queues=bench", *tuning])

    def _configured(self):
        if not TAGGED:
            return no_op
        number = next(self.numbers)
        tags = JobTags.EMPTY.with_tag("tenant", str(number % 2000))
        return no_op.using(tags=tags.with_tag("region", f"region-{number % 5}"))


if __name__ == "__main__":
    meter.main(Backwave)
