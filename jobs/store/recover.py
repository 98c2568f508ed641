"""Attempts whose worker stopped renewing their leases."""

from collections import defaultdict

from django.db.models import OuterRef, Subquery

from jobs import db, lifecycle
from jobs.encoding import encode_error
from jobs.models import Attempt, Job
from jobs.query import Engine, JobState
from jobs.store.finish import AttemptResult

_WITH_OTHERS = (
    "The worker died or lost contact while it ran this job and others. "
    "This costs no budget, and the job runs alone next."
)
_ALONE = "The worker died or lost contact while it ran only this job."


def find_lost(*, except_worker: str = "") -> list[AttemptResult]:
    """The results to write for lost attempts.

    A worker's attempts are lost together, when the last of its leases has run out. One at a time,
    the last of them would seem to have run alone.
    """
    now = db.now()
    running = Job.objects.filter(state=JobState.RUNNING.value, engine=Engine.BACKWAVE.value)
    if not running.filter(lease_expires_at__lt=now).exists():
        return []
    latest = Attempt.objects.filter(job=OuterRef("id"), number=OuterRef("attempts"))
    rows = running.annotate(worker=Subquery(latest.values("worker"))).values_list(
        "worker", "id", "attempts", "budget", "wire_name", "lease_expires_at"
    )
    held, alive = defaultdict(list), {except_worker}
    for worker, id, attempt, budget, wire_name, expiry in rows:
        held[worker].append((id, attempt, budget, wire_name))
        if expiry is None or expiry >= now:
            alive.add(worker)
    return [
        _lost(id, attempt, budget, wire_name, alone=len(jobs) == 1)
        for worker, jobs in held.items()
        if worker not in alive
        for id, attempt, budget, wire_name in jobs
    ]


def _lost(job_id: int, attempt: int, budget: int, wire_name: str, *, alone: bool) -> AttemptResult:
    error = encode_error(_ALONE if alone else _WITH_OTHERS)
    transition = lifecycle.lost(budget, was_alone=alone)
    return AttemptResult(job_id, attempt, transition, error=error, wire_name=wire_name)
