"""Our jobs carry 4 tags, add 1 as they run, and are encrypted, unless UNTAGGED or CLEAR is set.

With ISOLATED set, each runs in a process of its own. With FAILING set, each fails in the same way
and becomes a dead letter.
"""

import itertools
import os

import dj_database_url
import django
from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import connection

from jobs import JobTags, enqueue_many, job
from tests.benchmarks.contenders import meter

TAGGED = not os.environ.get("UNTAGGED")
LABELS = ["billing", "report"] if TAGGED else []
# The last release runs this file too, and does not know the argument.
ISOLATION = {"isolated": True} if os.environ.get("ISOLATED") else {}
FAILING = bool(os.environ.get("FAILING"))
BUDGET = {"max_attempts": 1} if FAILING else {}


@job("no-op", queue="bench", labels=LABELS, takes_context=True, **ISOLATION, **BUDGET)
def no_op(context, sent):
    context.add_label("processed")
    meter.ran(sent)
    if FAILING:
        raise KeyError("card")


class Backwave:
    def __init__(self, url):
        settings.DATABASES["default"]["NAME"] = dj_database_url.parse(url)["NAME"]
        if os.environ.get("CLEAR"):
            settings.BACKWAVE["ENCRYPTION_KEYS"] = []
        django.setup()
        self.numbers = itertools.count()

    def connect(self):
        connection.ensure_connection()

    def enqueue(self, sent):
        self._configured().enqueue(sent)

    def enqueue_many(self, count):
        enqueue_many([self._configured().prepare(0) for _ in range(count)])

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
