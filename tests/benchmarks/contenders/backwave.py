"""Our jobs carry 4 tags, add 1 as they run, and are encrypted, unless UNTAGGED or CLEAR is set.

With LASTING set, each thread keeps one connection and nothing resets it, which is the most that
reuse could give. With FAIR_KEYS, jobs take turns over that many fair keys.
With BACKLOG, ``install`` stores that many jobs that cannot start.
"""

import itertools
import os
from contextlib import nullcontext
from datetime import timedelta
from unittest.mock import patch

from django.core.management import execute_from_command_line
from django.db import connection
from django.utils import timezone

from jobs import JobTags, Limit, enqueue_many, job, operations
from jobs.core.fields import COLUMNS
from tests.benchmarks.contenders import meter, project

TAGGED = not os.environ.get("UNTAGGED")
FAIR_KEYS = int(os.environ.get("FAIR_KEYS", "0"))
BACKLOG = int(os.environ.get("BACKLOG", "0"))


def plain(context, sent, key=None):
    context.add_label("processed")
    meter.work(sent)


async def awaiting(context, sent):
    context.add_label("processed")
    await meter.work_async(sent)


class Backwave:
    def __init__(self, url):
        keys = [] if os.environ.get("CLEAR") else os.environ["BACKWAVE_ENCRYPTION_KEYS"].split()
        project.set_up(url, ["jobs"], BACKWAVE={"ENCRYPTION_KEYS": keys})
        if os.environ.get("LASTING"):
            patch("jobs.db.pooling.reusing_connections", nullcontext).start()
            patch("jobs.worker.executor.thread_pool.discard_connections", bool).start()
        self.job_type = job(
            "work",
            labels=["billing", "report"] if TAGGED else [],
            takes_context=True,
            limit=Limit(running=1, per_argument="key") if meter.KEYS else None,
        )(awaiting if meter.WORK == "async" else plain)
        if BACKLOG:
            self.limited = job("limited", limit=Limit(running=1))(meter.work)
        self.numbers = itertools.count()

    def install(self):
        """A third each are paused, held and for later, as workers leave them."""
        from jobs.index.maintenance import bulk_load
        from jobs.models import Job

        running, held = enqueue_many([self.limited.prepare()] * 2)
        lease = timezone.now() + timedelta(days=1)
        Job.objects.filter(id=running).update(state="running", lease_expires_at=lease)
        later = self.job_type.using(run_after=timedelta(days=1)).enqueue(0)
        operations.pause_key("paused")
        paused = self.job_type.using(fair_key="paused").enqueue(0)
        Job.objects.filter(id=paused).update(waits_for="pause", paused_by="fair_key:paused")
        columns = ", ".join(COLUMNS[1:])
        with bulk_load(), connection.cursor() as cursor:
            cursor.execute(
                f"""INSERT INTO backwave_job ({columns}) SELECT {columns}
                FROM backwave_job, generate_series(2, %s) WHERE id = ANY (%s)""",
                [BACKLOG // 3 + 1, [held, later, paused]],
            )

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
        tags, key = tags.with_tag("region", f"region-{number % 5}"), None
        if FAIR_KEYS:
            key = number % FAIR_KEYS
        return self.job_type.using(tags=tags, fair_key=key)


if __name__ == "__main__":
    meter.main(Backwave)
