"""Our jobs carry 4 tags, add 1 as they run, and are encrypted, unless UNTAGGED or CLEAR is set.

With LASTING set, the project keeps its database connections.
"""

import itertools
import os

from django.core.management import execute_from_command_line
from django.db import connection

from jobs import JobTags, Limit, enqueue_many, job
from tests.benchmarks.contenders import meter, project

TAGGED = not os.environ.get("UNTAGGED")


def plain(context, sent, key=None):
    context.add_label("processed")
    meter.work(sent)


async def awaiting(context, sent):
    context.add_label("processed")
    await meter.work_async(sent)


class Backwave:
    def __init__(self, url):
        keys = [] if os.environ.get("CLEAR") else os.environ["BACKWAVE_ENCRYPTION_KEYS"].split()
        lasting = bool(os.environ.get("LASTING"))
        project.set_up(url, ["jobs"], lasting=lasting, BACKWAVE={"ENCRYPTION_KEYS": keys})
        self.job_type = job(
            "work",
            labels=["billing", "report"] if TAGGED else [],
            takes_context=True,
            limit=Limit(running=1, per_argument="key") if meter.KEYS else None,
        )(awaiting if meter.WORK == "async" else plain)
        self.numbers = itertools.count()

    def connect(self):
        connection.ensure_connection()

    def enqueue(self, sent):
        self._configured().enqueue(sent)

    def enqueue_many(self, count):
        keys = [[meter.next_key()] if meter.KEYS else [] for _ in range(count)]
        enqueue_many([self._configured().prepare(0, *key) for key in keys])

    def work(self, concurrency=None):
        tuning = [f"--concurrency={concurrency}"] if concurrency else []
        execute_from_command_line(["manage.py", "backwave_worker", "--queues=default", *tuning])

    def _configured(self):
        if not TAGGED:
            return self.job_type
        number = next(self.numbers)
        tags = JobTags.EMPTY.with_tag("tenant", str(number % 2000))
        return self.job_type.using(tags=tags.with_tag("region", f"region-{number % 5}"))


if __name__ == "__main__":
    meter.main(Backwave)
