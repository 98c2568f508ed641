"""Giving failed attempts their fingerprints, and keeping a record of each fingerprint."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Exists, OuterRef

from jobs import db
from jobs.codec.fingerprints import OTHER_ERRORS, fingerprint_of
from jobs.core.lifecycle import Origin
from jobs.core.states import FailureStatus
from jobs.db import sql
from jobs.models import Attempt, FailureRecord, Job
from jobs.models.failure import SAVED

# Past this many new fingerprints in a day, a job type's further ones share a single failure.
MAX_NEW_PER_DAY = 100
# Of the open failures whose jobs are all pruned, this many are kept: those that failed last.
MAX_WITHOUT_JOBS = 10_000


class Cause(NamedTuple):
    wire_name: str
    error_type: str
    origin: Origin | None = None


def register(causes: Collection[Cause], *, backfilled: bool = False) -> dict[Cause, str]:
    """The fingerprint of each cause. Any that is new gets its record."""
    fingerprints = {cause: fingerprint_of(*cause) for cause in causes}
    if new := find_new(fingerprints):
        now = db.now()
        kept = {cause: cause for cause in new} if backfilled else _within_limit(new, now)
        records = {fingerprint_of(*cause): cause for cause in kept.values()}
        with db.writing():
            # In order, or two workers that insert the same ones could deadlock.
            FailureRecord.objects.bulk_create(
                [_record(*each, now, backfilled) for each in sorted(records.items())],
                ignore_conflicts=True,
            )
        fingerprints |= {cause: fingerprint_of(*stored) for cause, stored in kept.items()}
    return fingerprints


def find_new(fingerprints: Mapping[Cause, str]) -> list[Cause]:
    """The causes whose fingerprints have no record yet. It only reads."""
    if not fingerprints:
        return []
    condition, parameter = sql.among_texts("fingerprint", fingerprints.values())
    rows = sql.fetch(f"SELECT fingerprint FROM backwave_failure WHERE {condition}", [parameter])
    known = {fingerprint for (fingerprint,) in rows}
    return [cause for cause, fingerprint in fingerprints.items() if fingerprint not in known]


def save_times(job_ids: Collection[int]) -> None:
    """Keep what these jobs' attempts say of their failures. Call it before deleting them."""
    failed = Attempt.objects.filter(job__in=job_ids, fingerprint__isnull=False)
    records = FailureRecord.objects.filter(fingerprint__in=failed.values("fingerprint"))
    # The times are read after the lock, so that they agree with an operator's latest resolution.
    locked = list(records.select_for_update().order_by("pk").values_list("pk", flat=True))
    condition, parameter = sql.among_texts("fingerprint", locked)
    columns = ", ".join(f"saved_{name} = {value}" for name, value in SAVED.items())
    sql.execute(f"UPDATE backwave_failure SET {columns} WHERE {condition}", [parameter])


def forget_oldest() -> None:
    """Delete the open failures without jobs that are past ``MAX_WITHOUT_JOBS``."""
    if FailureRecord.objects.count() <= MAX_WITHOUT_JOBS:
        return
    own = {"fingerprint": OuterRef("pk")}
    unused = FailureRecord.objects.filter(
        ~Exists(Attempt.objects.filter(**own)),
        ~Exists(Job.objects.filter(**own)),
        status=FailureStatus.OPEN.value,
        saved_last_at__isnull=False,
    )
    oldest = unused.order_by("-saved_last_at").values_list("pk", flat=True)[MAX_WITHOUT_JOBS:]
    with db.writing():
        unused.filter(pk__in=list(oldest[:1000])).delete()


def set_status(fingerprint: str, status: FailureStatus, now: datetime) -> None:
    FailureRecord.objects.filter(pk=fingerprint).update(
        status=status.value,
        resolved_at=now if status is FailureStatus.RESOLVED else None,
        saved_regressed_at=None,
    )


def lock(fingerprint: str) -> None:
    list(FailureRecord.objects.filter(pk=fingerprint).select_for_update().values_list("pk"))


def _within_limit(new: list[Cause], now: datetime) -> dict[Cause, Cause]:
    """What to store for each. Workers that count at the same moment may each add a batch more."""
    recent = FailureRecord.objects.filter(
        wire_name__in={cause.wire_name for cause in new},
        created_at__gt=now - timedelta(days=1),
        backfilled=False,
    )
    counts = Counter(dict(recent.values_list("wire_name").annotate(Count("pk"))))
    kept = {}
    for cause in new:
        counts[cause.wire_name] += 1
        fits = counts[cause.wire_name] <= MAX_NEW_PER_DAY
        kept[cause] = cause if fits else Cause(cause.wire_name, OTHER_ERRORS)
    return kept


def _record(fingerprint: str, cause: Cause, now: datetime, backfilled: bool) -> FailureRecord:
    return FailureRecord(
        fingerprint=fingerprint,
        wire_name=cause.wire_name,
        error_type=cause.error_type,
        location=cause.origin.location if cause.origin else None,
        created_at=now,
        backfilled=backfilled,
    )
