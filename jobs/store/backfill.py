"""Bringing the rows of earlier formats up to date: their holds, fingerprints and timings.

A fingerprint then comes from the wire name and the error type alone, so this decrypts nothing.
"""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import F, OuterRef, Q, Subquery

from jobs import db
from jobs.core.states import JobState, Wait
from jobs.models import Attempt, Backfill, Job
from jobs.store import get_store
from jobs.store.failures import Cause, register

BATCH = 1000
LACKS_FINGERPRINT = Q(error_type__isnull=False, fingerprint__isnull=True)


class Backfiller:
    """Once it has found the list empty, it never asks again."""

    def __init__(self) -> None:
        self._is_done = False

    def step(self) -> bool:
        """Fill in the newest of the listed jobs, and say whether to go on at once."""
        newest = Backfill.objects.order_by("-job_id").values_list("job_id", flat=True)
        ids = [] if self._is_done else list(newest[:BATCH])
        self._is_done = not ids
        return bool(ids) and _fill(ids)


def convert_holds() -> bool:
    """Such a row has its due time in ``held_since``. Returns whether there may be more."""
    held = Job.objects.filter(state=JobState.SCHEDULED.value, held_since__isnull=False)
    if not held.order_by("limit_key").values("id")[:1]:
        return False
    with db.writing_batch():
        first = held.order_by("limit_key").select_for_update(skip_locked=True, no_key=True)
        jobs = Job.objects.filter(id__in=[*first.values_list("id", flat=True)[:BATCH]])
        changes = {"due_at": F("held_since"), "held_since": None, "waits_for": Wait.LIMIT.value}
        return jobs.update(**changes) == BATCH


def _fill(ids: list[int]) -> bool:
    """A job whose row is locked stays on the list. Returns whether any left it."""
    with db.writing_batch():
        jobs = Job.objects.filter(id__in=ids).values_list("id", flat=True)
        locked = list(jobs.select_for_update(skip_locked=True, no_key=True))
        _fill_attempts(locked)
        _fill_jobs(locked)
        get_store().time_jobs(locked)
        busy = {*jobs} - {*locked}
        return bool(Backfill.objects.filter(job_id__in={*ids} - busy).delete()[0])


def _fill_attempts(job_ids: Collection[int]) -> None:
    rows = Attempt.objects.filter(LACKS_FINGERPRINT, job__in=job_ids).values_list(
        "id", "number", "job__wire_name", "error_type", "job__attempts", "job__state", "job__budget"
    )
    groups = defaultdict(list)
    for id, number, wire_name, error_type, latest, state, budget in rows:
        # Nothing says whether an attempt before a requeue made a dead letter.
        was_dead = state == JobState.DEAD_LETTERED or (state == JobState.CANCELLED and budget <= 0)
        groups[Cause(wire_name, error_type or ""), number == latest and was_dead].append(id)
    fingerprints = register({cause for cause, _ in groups}, backfilled=True)
    for (cause, dead_lettered), ids in groups.items():
        Attempt.objects.filter(id__in=ids).update(
            fingerprint=fingerprints[cause], failed_at=F("finished_at"), dead_lettered=dead_lettered
        )


def _fill_jobs(job_ids: Collection[int]) -> None:
    alike = Attempt.objects.filter(job=OuterRef("id"), error_type=OuterRef("error_type"))
    latest = Subquery(alike.order_by("-number").values("fingerprint")[:1])
    lacking = Job.objects.filter(LACKS_FINGERPRINT, id__in=job_ids)
    lacking.update(fingerprint=latest)
    # Some still do: Celery can fail a task that never started.
    causes = {
        Cause(wire_name, error_type or "")
        for wire_name, error_type in lacking.values_list("wire_name", "error_type")
    }
    for cause, fingerprint in register(causes, backfilled=True).items():
        lacking.filter(wire_name=cause.wire_name, error_type=cause.error_type).update(
            fingerprint=fingerprint
        )
