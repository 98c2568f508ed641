"""Fingerprints for what release 0.1.0 stored, and for what its processes still write.

They come from the wire name and the error type alone, so this decrypts nothing.
"""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import F, OuterRef, Subquery

from jobs import db
from jobs.models import Attempt, Job
from jobs.models.job import LACKS_FINGERPRINT, STALE_FINGERPRINT
from jobs.states import JobState
from jobs.store.failures import Cause, register

BATCH = 1000


def backfill_batch() -> bool:
    """Repair the newest jobs that need it. True if there may be more."""
    attempts = Attempt.objects.filter(LACKS_FINGERPRINT).order_by("-job_id")
    jobs = Job.objects.filter(LACKS_FINGERPRINT | STALE_FINGERPRINT).order_by("-id")
    ids = {*attempts.values_list("job", flat=True)[:BATCH]}
    ids |= {*jobs.values_list("id", flat=True)[:BATCH]}
    if not ids:
        return False
    with db.writing_batch():
        free = Job.objects.filter(id__in=ids).select_for_update(skip_locked=True, no_key=True)
        locked = list(free.values_list("id", flat=True))
        _fill_attempts(locked)
        _repair_jobs(locked)
    return bool(locked)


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


def _repair_jobs(job_ids: Collection[int]) -> None:
    alike = Attempt.objects.filter(job=OuterRef("id"), error_type=OuterRef("error_type"))
    latest = Subquery(alike.order_by("-number").values("fingerprint")[:1])
    jobs = Job.objects.filter(id__in=job_ids)
    jobs.update(fingerprint=latest)
    # Celery can fail a task that never started.
    without_attempt = jobs.filter(LACKS_FINGERPRINT)
    causes = {
        Cause(wire_name, error_type or "")
        for wire_name, error_type in without_attempt.values_list("wire_name", "error_type")
    }
    for cause, fingerprint in register(causes, backfilled=True).items():
        without_attempt.filter(wire_name=cause.wire_name, error_type=cause.error_type).update(
            fingerprint=fingerprint
        )
