"""The ``manage.py`` of a project that runs on whichever release is first on its path."""

import sys
from datetime import timedelta

import django
from django.core.management import execute_from_command_line

django.setup()

import jobs  # noqa: E402


@jobs.job("flaky", takes_context=True, max_attempts=2, backoff=lambda _: timedelta(0))
def flaky(context, failures):
    context.add_tag("ran", "yes")
    if context.attempt <= failures:
        raise TimeoutError
    return jobs.__file__


@jobs.job("limited", limit=jobs.Limit(running=1))
def limited():
    return jobs.__file__


def enqueue(code):
    """Each queue gets three jobs that succeed, one of them unique, and one that does not."""
    for queue in ("old", "new", "both"):
        with jobs.tagged(jobs.JobTags.EMPTY.with_tag("enqueued-by", code)):
            jobs.enqueue_many(flaky.using(queue=queue).prepare(n) for n in (1, 2))
            limited.using(queue=queue).enqueue()
            flaky.using(queue=queue, unique=queue, unique_for=timedelta(days=1)).enqueue(0)


if sys.argv[1] == "enqueue":
    enqueue(sys.argv[2])
else:
    execute_from_command_line()
