"""Whether each queue's backlog grows or shrinks: its unfinished jobs that have become due."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count, Q

from jobs.core.states import Engine, JobState, Wait
from jobs.db import reading
from jobs.models import Job
from jobs.models.job import IS_SCHEDULED
from jobs.monitor.values import QueueSnapshot

WINDOW = timedelta(minutes=1)


class Trend(NamedTuple):
    change: int
    """Jobs gained within ``WINDOW``. Negative if there are fewer now."""
    empty_in: timedelta | None
    """At that rate, if the backlog shrinks."""


def get_trends(queues: Sequence[QueueSnapshot]) -> dict[str, Trend]:
    """For those in which a job waits."""
    if not (waiting := {each.name: each for each in queues if each.oldest_due_at or each.held}):
        return {}
    with reading.snapshot() as snapshot:
        since, jobs = snapshot.now - WINDOW, Job.objects.filter(queue__in=waiting)
        # A retry moves the due time of a job that has been part of the backlog all along.
        is_old_retry = Q(enqueued_at__lte=since) & (Q(retrying=True) | Q(attempts__gt=1))

        def count(*conditions: Q) -> Counter[str]:
            return Counter(
                dict(jobs.filter(*conditions).values_list("queue").annotate(jobs=Count("*")))
            )

        is_new = Q(due_at__gt=since, due_at__lte=snapshot.now)
        is_new_retry = Q(retrying=True, due_at__gt=snapshot.now)
        scheduled = Q(IS_SCHEDULED, engine__in=[*map(str, Engine)], waits_for__in=[*map(str, Wait)])
        came = (
            count(scheduled, is_new, ~is_old_retry)
            + count(Q(state=JobState.RUNNING.value), is_new, ~is_old_retry)
            + count(Q(enqueued_at__gt=since), is_new_retry)
        )
        left = count(Q(finished_at__gt=since), Q(due_at__lte=since) | is_old_retry)
    trends = {}
    for name, queue in waiting.items():
        size, change = (
            queue.due + queue.retrying + queue.held + queue.running,
            came[name] - left[name],
        )
        trends[name] = Trend(change, WINDOW * (size / -change) if change < 0 else None)
    return trends
