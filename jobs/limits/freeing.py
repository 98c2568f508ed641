"""Freeing held jobs without their key's lock, and forgetting keys that are no longer used."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from django.db.models import Exists, Min, OuterRef, Q

from jobs import db
from jobs.core.limit import Limit
from jobs.core.states import Wait
from jobs.limits import lines
from jobs.models import Job, LimitKey
from jobs.models.job import IS_IN_LINE
from jobs.store import get_store
from jobs.store.statements import batches
from jobs.store.waiting import BATCH, Move, move_now

FORGET_BATCH = 5000
# Each may be a megabyte.
PAYLOADS_AT_ONCE = 100

_IS_HELD = IS_IN_LINE & Q(waits_for=Wait.LIMIT.value)


def free_first(limits: Mapping[str, Limit]) -> int:
    """Free the held jobs that their keys have room for, and return how many jobs moved."""
    used = lines.uses_of(*get_store().run(lines.use_query(limits)))
    rooms = {key: room for key, use in used.items() if (room := use.room(limits[key]))}
    found = lines.read_lines(rooms)
    moves = lines.setting_aside(found)
    for key, jobs in found.items():
        for line in lines.by_queue(jobs, used[key].turn):
            moves += [job.freed() for job in line[: rooms[key]] if job.held]
    return move_now(moves)


def sample_held_jobs(keys: Collection[str]) -> Iterator[tuple[Any, ...]]:
    """Key, wire name, queue and payload of one held job for each mix of the first three."""
    columns = "limit_key", "wire_name", "queue"
    groups = Job.objects.filter(_IS_HELD, limit_key__in=[*keys]).values(*columns)
    ids = list(groups.annotate(first=Min("id")).values_list("first", flat=True))
    for some in batches(ids, PAYLOADS_AT_ONCE, lambda _: 0):
        yield from Job.objects.filter(_IS_HELD, id__in=some).values_list(*columns, "_payload")


def free_batch(key: str, wire_name: str, queue: str) -> int:
    """Free the first such held jobs, whatever their limit, and return how many."""
    held = Job.objects.filter(_IS_HELD, limit_key=key, wire_name=wire_name, queue=queue)
    ids = held.order_by("lane", "due_at", "id").values_list("id", flat=True)[:BATCH]
    return move_now([Move(id, Wait.LIMIT.value, Wait.WORKER.value) for id in ids])


def forget_unused_keys() -> bool:
    """Delete a batch of the rows that say nothing any more. Returns whether there may be more."""
    jobs = Job.objects.filter(limit_key=OuterRef("key"))
    unused = LimitKey.objects.filter(
        Q(expires_at=None) | Q(expires_at__lt=db.now()),
        ~Exists(jobs.filter(held_since=None, finished_at=None)),
    )
    if not unused.exists():
        return False
    with db.writing_batch():
        locked = unused.select_for_update(skip_locked=True).values_list("key", flat=True)
        return LimitKey.objects.filter(key__in=[*locked[:FORGET_BATCH]]).delete()[0] == FORGET_BATCH
