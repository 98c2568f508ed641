"""The jobs of a chaos run, which keep their own record outside the database."""

import os
import time
from datetime import timedelta

from jobs import JobTags, Permanent, job

RECORD = "BACKWAVE_CHAOS_RECORD"


def _write(context, event):
    # One short append is atomic, and survives the death of its process.
    record = os.open(os.environ[RECORD], os.O_WRONLY | os.O_APPEND)
    os.write(record, f"{context.job_id} {context.attempt} {event}\n".encode())
    os.close(record)


@job("chaos", max_attempts=1000, backoff=lambda _: timedelta(milliseconds=20), takes_context=True)
def chaos(context, seconds, failures, doomed):
    _write(context, "started")
    context.add_tag("attempt", str(context.attempt))
    time.sleep(seconds)
    if context.attempt <= failures:
        _write(context, "ConnectionError")
        raise ConnectionError
    if doomed:
        _write(context, "jobs.Permanent")
        raise Permanent
    _write(context, "returned")
    return context.attempt


def prepare(random):
    tags = JobTags.EMPTY.with_tag("tenant", str(random.randrange(50)))
    return chaos.using(tags=tags).prepare(
        seconds=round(random.expovariate(1 / 0.03), 3),
        failures=random.choices([0, 1, 2], [90, 8, 2])[0],
        doomed=random.random() < 0.02,
    )
