"""A real worker that finishes 100 newly enqueued jobs a second, tagged as the workload's are."""

import itertools
import random
import sys
import time
from contextlib import contextmanager

import django

from jobs import JobQuery, JobTags, enqueue_many, monitor
from tests.support.waiting import wait_for

RATE = 100
# Enqueued and claimed one by one, they would take most of a core from what is measured.
BATCH = 8


@contextmanager
def traffic(database):
    """Runs on the current database, and fails if it did not last until the end of the block."""
    finished = JobQuery(queue="traffic", state="succeeded", enqueued_since=monitor.now())
    started = [
        database.processes.manage("backwave_worker", "--queues", "traffic"),
        database.processes.start([sys.executable, "-m", __name__]),
    ]
    wait_for(lambda: time.sleep(0.5) or monitor.count_jobs(finished) > 2 * RATE, "the traffic")
    yield
    assert all(process.poll() is None for process in started), "The traffic stopped."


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
