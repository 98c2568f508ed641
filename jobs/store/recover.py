"""Attempts whose worker stopped renewing their leases."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from jobs import db
from jobs.codec.encoding import encode_error
from jobs.core import lifecycle
from jobs.core.states import Engine, JobState
from jobs.models import Attempt, Job, Worker
from jobs.store.results import AttemptResult

_WITH_OTHERS = (
    "The worker died or lost contact while it ran this job and others. This costs no budget."
)
_AHEAD = (
    "The worker died or lost contact, perhaps before it started this job. This costs no budget."
)
_ALONE = "The worker died or lost contact while it ran only this job."


def find_lost(*, except_worker: str = "") -> list[AttemptResult]:
    """The results to write for lost attempts.

    A worker's attempts are lost together, when the last of its leases has run out. One at a time,
    the last of them would seem to have run alone.
    """
    now = db.now()
    running = _running()
    if not running.filter(lease_expires_at__lt=now).exists():
        return []
    latest = Attempt.objects.filter(job=OuterRef("id"), number=OuterRef("attempts"))
    rows = running.annotate(worker=Subquery(latest.values("worker"))).values_list(
        "worker",
        "lease_expires_at",
        "id",
        "attempts",
        "budget",
        "worker_losses",
        "wire_name",
        "is_ahead",
    )
    renewing = Worker.objects.filter(lease_expires_at__gte=now).values_list("name", flat=True)
    held, alive = defaultdict[str, list[Any]](list), {except_worker, *renewing}
    for worker, expiry, *job in rows:
        held[worker].append(job)
        if expiry is None or expiry >= now:
            alive.add(worker)
    return [
        AttemptResult(
            id,
            attempt,
            lifecycle.LOST_AHEAD
            if is_ahead
            else lifecycle.lost_with_worker(
                budget, was_alone=len(jobs) == 1, earlier_losses=losses or 0
            ),
            error=encode_error(_AHEAD if is_ahead else _WITH_OTHERS if jobs[1:] else _ALONE),
            wire_name=wire_name,
        )
        for worker, jobs in held.items()
        if worker not in alive
        for id, attempt, budget, losses, wire_name, is_ahead in jobs
    ]


def lease_expiries() -> dict[int, datetime | None]:
    """By the id of each running job."""
    return dict(_running().values_list("id", "lease_expires_at"))


def _running() -> QuerySet[Job]:
    return Job.objects.filter(state=JobState.RUNNING.value, engine=Engine.BACKWAVE.value)
