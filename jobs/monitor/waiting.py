"""How long the jobs that are due have waited."""

from dataclasses import replace
from datetime import datetime

from django.db.models import BooleanField, Min, QuerySet
from django.db.models.expressions import RawSQL
from pyroaring import BitMap64

from jobs.core.query import JobQuery
from jobs.core.states import JobPhase, JobState
from jobs.db import sql
from jobs.models import Job
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import ALL
from jobs.monitor.selection.querysets import job_meets, matching

# Up to this many jobs are looked up by id. In a longer backlog, the database searches.
MAX_IDS = 5000


def earliest_due(query: JobQuery, key: str | None, due_by: datetime) -> dict[str, datetime]:
    """Of the scheduled jobs that were due by then, retries too: per value of the key, or in all.

    A held job waits for its limit and not for a worker, and is left out.
    """
    jobs = may_be_due(replace(query, state=JobState.SCHEDULED)).filter(due_at__lte=due_by)
    if key is None:
        first = jobs.order_by("due_at").values_list("due_at", flat=True).first()
        return {ALL: first} if first else {}
    return dict(jobs.filter(tags__key=key).values_list("tags__value").annotate(Min("due_at")))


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
    return matching(replace(query, tag_predicates=())).filter(*tests)
