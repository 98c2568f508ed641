"""Inserting jobs with their tags."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from jobs import db, lifecycle
from jobs.conf import config
from jobs.states import Engine
from jobs.store import postgres, sqlite, unique
from jobs.store.limits.arrivals import must_wait
from jobs.store.prepared import PreparedJob
from jobs.store.sql import Row, SQLiteCursor, Statement, batches

BATCH = 2000


def insert_jobs(jobs: Sequence[PreparedJob]) -> list[int]:
    """Insert all of the jobs or none. New ids rise in the order given.

    A job whose unique key is taken is left out, and gets the id of the job that has the key.
    """
    return unique.insert_once(jobs, _insert) if any(job.unique for job in jobs) else _insert(jobs)


def _insert(jobs: Sequence[PreparedJob]) -> list[int]:
    parts = list(batches(jobs, BATCH, lambda job: len(job.payload)))
    if not parts:
        return []
    if db.is_postgres() and len(parts) == 1:
        return _insert_on_postgres(jobs)
    insert = _insert_on_postgres if db.is_postgres() else _insert_on_sqlite
    with db.writing():
        return [id for part in parts for id in insert(part)]


def _has_keys(job: PreparedJob) -> bool:
    return bool(job.limited or job.unique or job.tick)


def _insert_on_postgres(jobs: Sequence[PreparedJob]) -> list[int]:
    if len(jobs) == 1 and not _has_keys(jobs[0]):
        text, parameters = _single_job_statement(jobs[0])
    else:
        text = postgres.INSERT_JOBS
        columns = json.dumps(_columns(jobs), separators=(",", ":"), default=datetime.isoformat)
        parameters = {"columns": columns, "held_due_at": lifecycle.HELD_DUE_AT}
    text, connection = db.on_clock(text), db.connection()
    # Under a SERIALIZABLE default, two enqueues could fail over their foreign keys' checks.
    pin = connection.get_autocommit() and not connection.features.uses_server_side_binding  # type: ignore[attr-defined]
    with connection.cursor() as cursor:
        cursor.execute(
            f"{db.READ_COMMITTED};{text}" if pin else text,
            {"notify": config().notify, **parameters},
        )
        if pin:
            cursor.nextset()
        ids: int | list[int] = cursor.fetchone()[0]
    return [ids] if isinstance(ids, int) else ids


def _single_job_statement(job: PreparedJob) -> Statement:
    start = job.run_after
    parameters: Row = {
        "wire_name": job.wire_name,
        "queue": job.queue,
        "due_at": start.isoformat() if isinstance(start, datetime) else None,
        # In seconds, since PostgreSQL's days vary in length when the clocks change.
        "delay": f"{start.total_seconds():f} s" if isinstance(start, timedelta) else None,
        "max_attempts": job.max_attempts,
        "payload": job.payload,
        "parent_id": job.parent_id,
    }
    if not (tags := list(job.tags)):
        return Statement(postgres.INSERT_UNTAGGED_JOB, parameters)
    parameters |= {"tag_keys": [t.key for t in tags], "tag_values": [t.value for t in tags]}
    return Statement(postgres.INSERT_TAGGED_JOB, parameters)


def _columns(jobs: Sequence[PreparedJob]) -> dict[str, list[Any]]:
    """A few long lists cost Python and PostgreSQL less than a record for each job."""
    starts = [job.run_after for job in jobs]
    parents = [job.parent_id for job in jobs]
    # In any order, which saves sorting them.
    tags = [tag for job in jobs for tag in job.tags._tags]
    columns: dict[str, list[Any]] = {
        "wire_name": [job.wire_name for job in jobs],
        "queue": [job.queue for job in jobs],
        "due_at": [at.isoformat() if isinstance(at, datetime) else None for at in starts],
        "delay": [at.total_seconds() if isinstance(at, timedelta) else None for at in starts],
        "max_attempts": [job.max_attempts for job in jobs],
        "payload": [job.payload for job in jobs],
        # unnest() fills a short list with nulls.
        "parent_id": parents if any(parents) else [],
        "tag_job": [position for position, job in enumerate(jobs, 1) for _ in range(len(job.tags))],
        "tag_key": [tag.key for tag in tags],
        "tag_value": [tag.value for tag in tags],
    }
    return columns | _key_columns(jobs)


def _key_columns(jobs: Sequence[PreparedJob]) -> dict[str, list[Any]]:
    if not any(map(_has_keys, jobs)):
        return {}
    return {
        "limit_key": [job.limited and job.limited.key for job in jobs],
        "held": must_wait(jobs),
        "unique_key": [job.unique and job.unique.digest for job in jobs],
        "tick": [job.tick for job in jobs],
    }


def _insert_on_sqlite(jobs: Sequence[PreparedJob]) -> list[int]:
    cursor, now = SQLiteCursor(), db.now()
    ids, tags, keys, columns = [], [], [], _key_columns(jobs)
    for position, job in enumerate(jobs):
        row = vars(lifecycle.enqueued(now, job.due_at(now), job.max_attempts)) | {
            "engine": Engine.BACKWAVE.value,
            "wire_name": job.wire_name,
            "queue": job.queue,
            "payload": job.payload,
            "output": None,
            "parent_id": job.parent_id,
        }
        ids.append(id := cursor.insert(sqlite.INSERT_JOB, row))
        tags += [{"job_id": id, "key": tag.key, "value": tag.value} for tag in job.tags]
        if _has_keys(job):
            own = {name: column[position] for name, column in columns.items()}
            keys.append({"id": id, "held_due_at": lifecycle.HELD_DUE_AT, **own})
    cursor.write(sqlite.SET_KEYS, keys)
    cursor.write(sqlite.INSERT_TAG, tags)
    return ids
