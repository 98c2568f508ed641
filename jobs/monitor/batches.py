"""Batches, with their members counted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Count, QuerySet
from pyroaring import BitMap64

from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes, unscoped
from jobs.core.states import BatchState, Callback, JobState
from jobs.db import reading, sql
from jobs.models import Job, StoredBatch
from jobs.monitor.listing import checked_id, checked_size
from jobs.monitor.selection.querysets import checked_query, matching
from jobs.monitor.selection.relatives import among, batches_within
from jobs.monitor.values import BatchSnapshot, CallbackSnapshot


def get_batch(id: int) -> BatchSnapshot | None:
    with reading.snapshot():
        return next(iter(_describe(list(_stored().filter(id=checked_id(id))))), None)


def list_batches(
    query: JobQuery | None = None,
    *,
    limit: int = 50,
    before: int | None = None,
    failed: bool | None = None,
    parent_id: int | None = None,
    outermost: bool = False,
) -> list[BatchSnapshot]:
    """Those with a member that matches, newest first, from below the id ``before``.

    ``failed`` leaves only those that have failed, or only the others. ``parent_id`` leaves those
    directly inside that batch, and ``outermost`` those inside none.
    """
    wanted = {
        "id__lt": None if before is None else checked_id(before),
        "state": BatchState.FAILED.value if failed else None,
        "parent_id": None if parent_id is None else checked_id(parent_id),
        "parent_id__isnull": outermost or None,
    }
    if failed is not None:
        sql.require_no_scope("Whether a batch has failed")
    with reading.snapshot():
        batches = _stored().filter(**{k: v for k, v in wanted.items() if v is not None})
        if failed is False:
            batches = batches.exclude(state=BatchState.FAILED.value)
        batches = _matching(batches, checked_query(query))
        return _describe(list(batches.order_by("-id")[: checked_size(limit)]))


def _stored() -> QuerySet[StoredBatch]:
    """Which of them exist in a scope follows from their members."""
    with unscoped():
        return StoredBatch.objects.all()


def _matching(batches: QuerySet[StoredBatch], query: JobQuery) -> QuerySet[StoredBatch]:
    if (query.is_empty and not current_scopes()) or not batches.exists():
        return batches
    members = matching(query).filter(batch_id__isnull=False)
    found = level = _distinct(members, "batch_id")
    while level:
        inner = _stored().filter(among("id", level), parent_id__isnull=False)
        level = _distinct(inner, "parent_id") - found
        found = found | level
    return batches.filter(among("id", found))


def _distinct(rows: QuerySet[Any], column: str) -> BitMap64:
    return BitMap64(list(rows.values_list(column, flat=True).distinct()))


def _describe(batches: Sequence[StoredBatch]) -> list[BatchSnapshot]:
    if not batches:
        return []
    tops = defaultdict(list)
    for top, id in batches_within([batch.id for batch in batches]):
        tops[id].append(top)
    counts, pruned = (
        defaultdict[int, Counter[str]](Counter),
        defaultdict[int, Counter[str]](Counter),
    )
    members = Job.objects.filter(among("batch_id", inside := BitMap64([*tops])))
    for id, state, jobs in members.values_list("batch_id", "state").annotate(jobs=Count("*")):
        for top in tops[id]:
            counts[top][state] += jobs
    if current_scopes():
        return [
            BatchSnapshot(b.id, b.name, b.parent_id, b.enqueued_at, None, None, found, {}, [])
            for b in batches
            if (found := _by_state(counts[b.id]))
        ]
    remembering = StoredBatch.objects.filter(among("id", inside)).exclude(gone={})
    for id, gone in remembering.values_list("id", "gone"):
        for top in tops[id]:
            pruned[top].update(gone)
    return [
        BatchSnapshot(
            *(batch.id, batch.name, batch.parent_id, batch.enqueued_at, batch.finished_at),
            state=BatchState(batch.state),
            counts=_by_state(counts[batch.id]),
            pruned=_by_state(pruned[batch.id]),
            callbacks=[
                CallbackSnapshot(name, each["wire_name"], each.get("job_id"))
                for name in Callback
                if (each := batch.callbacks.get(name))
            ],
            is_cancelled=batch.is_cancelled,
        )
        for batch in batches
    ]


def _by_state(counts: Counter[str]) -> dict[JobState, int]:
    return {state: counts[state] for state in JobState if counts[state]}
