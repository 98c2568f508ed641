"""How long the jobs that are due have waited."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime

from django.db.models import BooleanField, Count, Min, Q, QuerySet
from django.db.models.expressions import RawSQL
from pyroaring import BitMap64

from jobs.core.query import Counts, JobQuery
from jobs.core.states import Engine, JobPhase, JobState
from jobs.db import reading, sql
from jobs.models import Job
from jobs.models.job import IS_NOT_HELD, WAITING_SINCE
from jobs.monitor.pauses import list_pauses
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import ALL
from jobs.monitor.selection.querysets import job_meets, matching

# Up to this many jobs are looked up by id. In a longer backlog, the database searches.
MAX_IDS = 5000


def earliest_due(query: JobQuery, key: str | None, due_by: datetime) -> dict[str, datetime]:
    """Of the scheduled jobs that were due by then, retries too: per value of the key, or in all.

    The time for which a job is or was held is left out, since it waited for no worker then.
    """
    jobs = may_be_due(replace(query, state=JobState.SCHEDULED)).filter(due_at__lte=due_by)
    jobs = jobs.alias(since=WAITING_SINCE).filter(since__lte=due_by)
    if key is None:
        first = jobs.aggregate(first=Min(WAITING_SINCE))["first"]
        return {ALL: first} if first else {}
    by_value = jobs.filter(tags__key=key).values_list("tags__value")
    return dict(by_value.annotate(first=Min(WAITING_SINCE)))


def may_be_due(query: JobQuery) -> QuerySet[Job]:
    """The index tells these from the jobs for later, of which there may be far more."""
    phases = [phase for phase in (JobPhase.DUE, JobPhase.RETRYING) if query.phase in (None, phase)]
    ids = [
        id for phase in phases for id in select(replace(query, phase=phase)).newest(MAX_IDS, None)
    ]
    if not ids:
        return Job.objects.none()
    if len(ids) < MAX_IDS:
        among = sql.among_ids("backwave_job.id", BitMap64(ids))
        return Job.objects.filter(RawSQL(among, [], BooleanField()))
    tests = (job_meets(predicate, "id") for predicate in query.tag_predicates)
    return matching(replace(query, tag_predicates=())).filter(IS_NOT_HELD, *tests)


def find_earlier_job(id: int) -> int | None:
    """The first unfinished job with this one's debounce key, if that is another."""
    debounced = Job.objects.filter(is_debounced__isnull=False, finished_at=None)
    same_key = debounced.filter(unique_key__in=debounced.filter(id=id).values("unique_key"))
    return same_key.filter(id__lt=id).order_by("id").values_list("id", flat=True).first()


def count_startable() -> Counts:
    """By queue, our own jobs that are due, in time, and neither held nor paused."""
    now, paused = reading.now(), defaultdict(list)
    for pause in list_pauses():
        paused[f"{pause.field}__in"].append(pause.value)
    jobs = Job.objects.filter(IS_NOT_HELD, engine=Engine.BACKWAVE.value, due_at__lte=now)
    jobs = jobs.exclude(Q(deadline__lte=now, **paused, _connector=Q.OR))
    return dict(jobs.values_list("queue").annotate(jobs=Count("*")))
