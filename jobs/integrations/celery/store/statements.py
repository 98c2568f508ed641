"""The SQL that records Celery's reports.

Statements that write take their columns from the rows, so a new column needs only a new key in
``recording``.
"""

import zlib
from collections.abc import Iterable, Sequence

from jobs.core.fields import STATE_COLUMNS
from jobs.core.limit import digest
from jobs.db.sql import readable_time
from jobs.store.statements import CLOCK, Call, Row, Statement

CLEAR_OUTPUT = ""
"""As a job's new output, it removes the stored one. ``None`` leaves that as it is."""

_TASK_COLUMNS = [
    "task_id",
    "nesting",
    "publication",
    "job_id",
    "superseded",
    "declared",
    "revoking",
]
READ_COLUMNS = ["id", *_TASK_COLUMNS, "expires_at", "runs", "wire_name", *STATE_COLUMNS]

# A table that has outgrown its statistics would be scanned for every batch.
USE_INDEXES = Statement(
    postgres="""
SELECT set_config(name, 'off', true)
FROM unnest('{enable_seqscan,enable_hashjoin,enable_mergejoin,jit}'::text[]) AS name
""",
    sqlite="",
)

READ_TIME = Statement(postgres=f"SELECT {CLOCK}", sqlite="SELECT %(now)s")

# The number is the class of our advisory locks, which keeps them apart from the host's. SQLite's
# write lock covers every task.
_LOCK = Statement(
    postgres="""
SELECT count(pg_advisory_xact_lock(1113015141, key)) FROM unnest(%(keys)s::int[]) AS key
""",
    sqlite="",
)


def lock(task_ids: Iterable[str]) -> Call:
    """Hold back other reports on these ids, until the transaction ends.

    A row that does not exist cannot be locked, and a publisher and a worker often race to make it.
    """
    return _LOCK.once(keys=sorted({zlib.crc32(id.encode()) >> 1 for id in task_ids}))


def read(task_ids: list[str]) -> Call:
    """``READ_COLUMNS`` of each stored task and its job, which it locks."""
    special = {"id": "task.id", **{name: readable_time(name) for name in ("due_at", "expires_at")}}
    select = f"""SELECT {", ".join(special.get(name, name) for name in READ_COLUMNS)}
        FROM backwave_job job JOIN backwave_celerytask task ON task.job_id = job.id"""
    return Statement(
        postgres=f"{select} WHERE task_id = ANY(%(ids)s) ORDER BY job.id + 0 FOR NO KEY UPDATE",
        sqlite=f"{select} WHERE task_id IN (SELECT value FROM json_each(%(ids)s))",
    ).once(ids=task_ids)


def read_erased(task_ids: Iterable[str]) -> Call:
    """The id's digest, the publication and the job of each of these that has been erased."""
    select = "SELECT task_digest, publication, job_id FROM backwave_erasure WHERE task_digest"
    return Statement(
        postgres=f"{select} = ANY(%(ids)s)",
        sqlite=f"{select} IN (SELECT value FROM json_each(%(ids)s))",
    ).once(ids=list(map(digest, task_ids)))


def insert(table: str, rows: list[Row], then: str = "") -> Call:
    """All rows have the same columns."""
    names = list(rows[0]) if rows else []
    into = f"INSERT INTO {table} ({', '.join(names)})"
    return Statement(
        postgres=f"{into} SELECT {', '.join(names)} FROM {_given(table)} {then}",
        sqlite=f"{into} VALUES ({', '.join(f'%({name})s' for name in names)}) {then}",
    ).each(rows)


def upsert_attempts(rows: list[Row]) -> Call:
    """A stored attempt keeps how and where it started."""
    kept = "job_id", "number", "worker", "due_at", "started_at", "release"
    changes = ", ".join(f"{n} = excluded.{n}" for row in rows[:1] for n in row if n not in kept)
    return insert("backwave_attempt", rows, f"ON CONFLICT (job_id, number) DO UPDATE SET {changes}")


def update(table: str, rows: list[Row], key: Sequence[str] = ("id",)) -> Call:
    def text(given: str, source: str = "") -> str:
        values = {name: given.format(name) for row in rows[:1] for name in row}
        if output := values.get("output"):
            values["output"] = f"nullif(coalesce({output}, stored.output), '{CLEAR_OUTPUT}')"
        changes = ", ".join(f"{n} = {value}" for n, value in values.items() if n not in key)
        found = " AND ".join(f"stored.{name} = {given.format(name)}" for name in key)
        return f"UPDATE {table} AS stored SET {changes} {source} WHERE {found}"

    return Statement(text("given.{}", f"FROM {_given(table)}"), text("%({})s")).each(rows)


def _given(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %(items)s) AS given"
