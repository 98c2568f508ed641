"""Unique keys: which job has each, and giving a free one to a new job.

Whether a key is taken follows from its job's row, so finishing a job writes nothing here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs import db
from jobs.db import sql
from jobs.db.locks import Locked, without_waiting
from jobs.store.prepared import PreparedJob
from jobs.store.statements import batches

BATCH = 2000


class Holder(NamedTuple):
    """The latest job with a key."""

    job_id: int
    enqueued_at: datetime
    taken_until: datetime
    is_unfinished: bool

    def has_key(self, now: datetime, window: timedelta | None = None) -> bool:
        """``window`` is the newcomer's ``unique_for``, which counts beside the holder's own."""
        is_recent = bool(window and now - self.enqueued_at < window)
        # A key with no window is never taken by a clock that was ahead.
        return self.is_unfinished or self.taken_until > max(now, self.enqueued_at) or is_recent


def insert_once(
    jobs: Sequence[PreparedJob], insert: Callable[[Sequence[PreparedJob]], list[int]]
) -> list[int]:
    """Give ``insert`` the jobs that are no duplicates, and return an id for each of ``jobs``.

    Call it in a write transaction.
    """
    first = {job.unique.digest: job.unique for job in reversed(jobs) if job.unique}
    if not first:
        return insert(jobs)

    def taken(digests: Collection[str], now: datetime) -> dict[str, int]:
        holders = read_holders(digests).items()
        return {d: holder.job_id for d, holder in holders if holder.has_key(now, first[d].window)}

    # A duplicate takes no lock, so it never waits for another duplicate's transaction.
    ids = taken(first, db.now())
    lock(wanted := first.keys() - ids.keys())
    ids |= taken(wanted, now := db.now())
    fresh, seen = [], set(ids)
    for position, job in enumerate(jobs):
        if not (job.unique and job.unique.digest in seen):
            fresh.append(position)
        if job.unique:
            seen.add(job.unique.digest)
    new_ids = dict(zip(fresh, insert([jobs[position] for position in fresh]), strict=True))
    holders = {}
    for position, id in new_ids.items():
        if key := jobs[position].unique:
            ids[key.digest] = id
            until = now + (key.window or timedelta(0))
            holders[key.digest] = Holder(id, now, until, is_unfinished=True)
    write_holders(holders)
    return [ids[job.unique.digest] if job.unique else new_ids[at] for at, job in enumerate(jobs)]


def read_holders(digests: Collection[str]) -> dict[str, Holder]:
    among, listed = sql.among_texts("digest", digests)
    rows = sql.fetch(
        f"""SELECT digest, job_id, enqueued_at, taken_until,
            (SELECT finished_at IS NULL FROM backwave_job WHERE id = job_id)
        FROM backwave_uniquekey WHERE {among} AND job_id IS NOT NULL""",
        [listed],
    )
    aware = sql.time_zone_setter()
    return {
        digest: Holder(id, aware(since), aware(until), bool(is_unfinished))
        for digest, id, since, until, is_unfinished in rows
    }


def lock(digests: Collection[str]) -> set[str]:
    """In sorted order, adding the rows that are missing. It waits for whoever has one locked."""
    for some in batches(sorted(digests), BATCH, len):
        sql.execute(
            f"INSERT INTO backwave_uniquekey (digest) VALUES {', '.join(['(%s)'] * len(some))}"
            # PostgreSQL locks the row even though the condition leaves it as it is.
            " ON CONFLICT (digest) DO UPDATE SET is_pruned = false WHERE false",
            some,
        )
    return set(digests)


def lock_free(digests: Collection[str]) -> set[str]:
    """Lock those that nobody else has locked, and return them."""
    with suppress(Locked), without_waiting():
        return lock(digests)
    return {d for d in digests if lock_free([d])} if len(digests) > 1 else set()


def write_holders(holders: Mapping[str, Holder]) -> None:
    """For keys that this transaction has locked."""
    adapt = db.connection().ops.adapt_datetimefield_value
    rows = [(d, h.job_id, adapt(h.enqueued_at), adapt(h.taken_until)) for d, h in holders.items()]
    for some in batches(rows, BATCH, len):
        sql.execute(
            f"""INSERT INTO backwave_uniquekey (digest, job_id, enqueued_at, taken_until)
            VALUES {", ".join(["(%s, %s, %s, %s)"] * len(some))}
            ON CONFLICT (digest) DO UPDATE SET job_id = excluded.job_id, is_pruned = false,
                enqueued_at = excluded.enqueued_at, taken_until = excluded.taken_until""",
            [value for row in some for value in row],
        )
