"""A real worker that finishes 100 newly enqueued jobs a second, tagged as the workload's are."""

import itertools
import random
import sys
import time
from contextlib import contextmanager

import django
from django.db import connection

from jobs import JobTags, enqueue_many
from tests.support.waiting import wait_for

RATE = 100
# Enqueued and claimed one by one, they would take most of a core from what is measured.
BATCH = 8


@contextmanager
def traffic(database):
    """Runs on the current database. Yields a function that says how many jobs a second finish."""

    def finished():
        # In SQL, because the schema may be the last release's.
        succeeded = f"id > {last_id} AND state = 'succeeded'"
        return _fetch_value(f"SELECT count(*) FROM backwave_job WHERE {succeeded}")

    last_id = _fetch_value("SELECT max(id) FROM backwave_job")
    database.processes.manage("backwave_worker", "--queues", "traffic", **database.variables)
    database.processes.start([sys.executable, "-m", __name__], **database.variables)
    wait_for(lambda: time.sleep(0.5) or finished() > 3 * RATE, "the traffic")
    start, before = time.monotonic(), finished()
    yield lambda: (finished() - before) / (time.monotonic() - start)


def _fetch_value(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


def enqueue_for_ever():
    from backwave_dash.sample import mix
    from tests.handlers.monitor import traffic

    def prepare(number):
        tags = JobTags.EMPTY.with_tag("tenant", mix.TENANT.draw(rng))
        tags = tags.with_tag("region", mix.REGION.draw(rng))
        tags = tags.with_tag("order", f"T-{number}") if number % 2 else tags
        return traffic.using(tags=tags).prepare()

    rng, start = random.Random(0), time.monotonic()
    for first in itertools.count(0, BATCH):
        time.sleep(max(start + first / RATE - time.monotonic(), 0))
        enqueue_many([prepare(number) for number in range(first, first + BATCH)])


if __name__ == "__main__":
    django.setup()
    enqueue_for_ever()
