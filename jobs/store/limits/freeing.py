"""Freeing held jobs without their key's lock, and forgetting keys that are no longer used."""

from collections.abc import Collection, Mapping

from django.db.models import Exists, OuterRef, Q

from jobs import db
from jobs.limits import Limit
from jobs.models import Job, LimitKey
from jobs.models.job import IS_HELD
from jobs.store.limits import lines
from jobs.store.limits.lines import Served, Waiting
from jobs.store.postgres_session import run_for_each, worker_transaction

FORGET_BATCH = 5000


def free_first(limits: Mapping[str, Limit], served: Served) -> int:
    """Free the held jobs that their keys have room for, and return how many."""
    used = lines.uses_of(*run_for_each(lines.use_query(limits)))
    rooms = {key: room for key, use in used.items() if (room := use.room(limits[key]))}
    first: set[Waiting] = set()
    # Also in a queue that nobody serves, where it then shows as due: the limit is not its reason.
    for queues in {served, Served()}:
        found = lines.read_lines(rooms, queues).items()
        first |= {job for key, line in found for job in line[: rooms[key]] if job.held}
    return _free(first)


def free_all(key: str) -> int:
    """Free a batch of the key's held jobs, whatever its limit, and return how many."""
    return _free([job for job in lines.read_lines({key: lines.BATCH}, Served())[key] if job.held])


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
        with worker_transaction():
            run_for_each(lines.move_statement(free=jobs))
    return len(jobs)
