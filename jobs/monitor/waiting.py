"""How long the jobs that are due have waited."""

from dataclasses import replace
from datetime import datetime

from django.db.models import Exists, Min, OuterRef

from jobs.models import Tag
from jobs.monitor.selection.protocol import ALL
from jobs.monitor.selection.querysets import job_meets, matching
from jobs.query import JobQuery, JobState


def earliest_due(query: JobQuery, key: str | None, due_by: datetime) -> dict[str, datetime]:
    """Of the scheduled jobs that were due by then, retries too: per value of the key, or in all.

    It reads those jobs and no others, so a queue that keeps up costs nothing.
    """
    scheduled = replace(query, state=JobState.SCHEDULED, tag_predicates=())
    tests = (job_meets(predicate, "id") for predicate in query.tag_predicates)
    jobs = matching(scheduled).filter(*tests, due_at__lte=due_by)
    if key is None:
        first = jobs.order_by("due_at").values_list("due_at", flat=True).first()
        return {ALL: first} if first else {}
    if not jobs.exists():
        return {}
    tags = Tag.objects.filter(Exists(jobs.filter(id=OuterRef("job_id"))), key=key)
    return dict(tags.values_list("value").annotate(Min("job__due_at")))
