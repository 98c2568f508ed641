"""Freeing held jobs without their key's lock, and forgetting keys that are no longer used."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from django.db.models import Exists, Min, OuterRef, Q

from jobs import db
from jobs.core.limit import Limit
from jobs.limits import lines
from jobs.limits.lines import Served, Waiting
from jobs.models import Job, LimitKey
from jobs.models.job import IS_HELD
from jobs.store import get_store
from jobs.store.statements import batches

FORGET_BATCH = 5000
# Each may be a megabyte.
PAYLOADS_AT_ONCE = 100


def free_first(limits: Mapping[str, Limit], served: Served) -> int:
    """Free the held jobs that their keys have room for, and return how many."""
    used = lines.uses_of(*get_store().run(lines.use_query(limits)))
    rooms = {key: room for key, use in used.items() if (room := use.room(limits[key]))}
    first: set[Waiting] = set()
    # Also in a queue that nobody serves, where it then shows as due: the limit is not its reason.
    for queues in {served, Served()}:
        found = lines.read_lines(rooms, queues).items()
        first |= {job for key, line in found for job in line[: rooms[key]] if job.held}
    return _free(first)


def sample_held_jobs(keys: Collection[str]) -> Iterator[tuple[Any, ...]]:
    """Key, wire name, queue and payload of one held job for each mix of the first three."""
    columns = "limit_key", "wire_name", "queue"
    groups = Job.objects.filter(IS_HELD, limit_key__in=[*keys]).values(*columns)
    ids = list(groups.annotate(first=Min("id")).values_list("first", flat=True))
    for some in batches(ids, PAYLOADS_AT_ONCE, lambda _: 0):
        yield from Job.objects.filter(IS_HELD, id__in=some).values_list(*columns, "_payload")


def free_batch(key: str, wire_name: str, queue: str) -> int:
    """Free the first such held jobs, whatever their limit, and return how many."""
    held = Job.objects.filter(IS_HELD, limit_key=key, wire_name=wire_name, queue=queue)
    ids = held.order_by("held_since", "id").values_list("id", flat=True)[: lines.BATCH]
    return _free([Waiting(key, 0, id, queue, held=True) for id in ids])


def forget_unused_keys() -> bool:
    """Delete a batch of the rows that say nothing any more. Returns whether there may be more."""
    jobs = Job.objects.filter(limit_key=OuterRef("key"))
    unused = LimitKey.objects.filter(
        Q(expires_at=None) | Q(expires_at__lt=db.now()),
        ~Exists(jobs.filter(IS_HELD)),
        ~Exists(jobs.filter(held_since=None, finished_at=None)),
    )
    if not unused.exists():
        return False
    with db.writing_batch():
        locked = unused.select_for_update(skip_locked=True).values_list("key", flat=True)
        return LimitKey.objects.filter(key__in=[*locked[:FORGET_BATCH]]).delete()[0] == FORGET_BATCH


def _free(jobs: Collection[Waiting]) -> int:
    if jobs:
        with get_store().transaction():
            get_store().run(lines.move_statement(free=jobs))
    return len(jobs)
