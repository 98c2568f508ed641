"""The jobs that a prepared action has selected, by the state that they had then."""

from django.db.models import Count, OuterRef, QuerySet, Subquery

from jobs.core.states import JobState
from jobs.models import BulkJob, Job
from jobs.monitor.listing import get_jobs
from jobs.monitor.values import JobSnapshot, TagFacet


def count_by_state(bulk_id: int) -> dict[JobState, int]:
    counts = dict(_selected(bulk_id).values_list("state").annotate(Count("id")))
    return {state: counts[state] for state in JobState if state in counts}


def count_by_type(bulk_id: int, state: JobState) -> list[TagFacet]:
    """Most jobs first. A job that has been pruned since has no type, and is not counted."""
    jobs = Job.objects.filter(id__in=_selected(bulk_id).filter(state=state.value).values("job_id"))
    counts = jobs.values_list("wire_name").annotate(jobs=Count("id")).order_by("-jobs", "wire_name")
    return [TagFacet(*row) for row in counts]


def list_selected(
    bulk_id: int, *, state: JobState | None, wire_name: str | None, limit: int, before: int | None
) -> list[JobSnapshot]:
    """The jobs as they are now, newest first."""
    types = Job.objects.filter(id=OuterRef("job_id")).values("wire_name")
    rows = _selected(bulk_id).alias(wire_name=Subquery(types)).filter(wire_name__isnull=False)
    wanted = {"state": state and state.value, "wire_name": wire_name, "job_id__lt": before}
    rows = rows.filter(**{name: value for name, value in wanted.items() if value is not None})
    return get_jobs(list(rows.order_by("-job_id").values_list("job_id", flat=True)[:limit]))


def _selected(bulk_id: int) -> QuerySet[BulkJob]:
    return BulkJob.objects.filter(bulk_id=bulk_id)
