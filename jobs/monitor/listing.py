"""Jobs and their history, as snapshots."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from typing import Any

from asgiref.sync import sync_to_async
from pyroaring import BitMap64

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.fields import FIELDS, TIME_COLUMNS
from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes, using_scopes
from jobs.core.states import HOLDS, JobState, Outcome
from jobs.core.tags import JobTag, JobTags
from jobs.db import reading, sql
from jobs.models import Attempt, Job
from jobs.monitor.selection import select
from jobs.monitor.selection.newest import newest_from_tables
from jobs.monitor.selection.protocol import UNTIMED, Place
from jobs.monitor.selection.querysets import checked_query, with_timings
from jobs.monitor.selection.relatives import descendants_of, within_scope
from jobs.monitor.values import AttemptSnapshot, JobSnapshot, Measure

MAX_LIMIT = 1000

_JOB_COLUMNS = [f.name for f in fields(JobSnapshot) if f.name not in ("tags", "progress")]
_JOB_CHOICES = {f.name: f.choices for f in FIELDS if f.choices and f.name in _JOB_COLUMNS}
_JOB_TIMES = [name for name in _JOB_COLUMNS if name in TIME_COLUMNS]
_ATTEMPT_COLUMNS = [field.name for field in fields(AttemptSnapshot)]


def list_jobs(
    query: JobQuery | None = None, *, limit: int = 50, before: int | None = None
) -> list[JobSnapshot]:
    """Up to ``limit`` matching jobs, newest id first, from below the id ``before``."""
    query, limit = checked_query(query), checked_size(limit)
    if before is not None:
        before = None if checked_id(before) > MAX_JOB_ID else max(before, 0)
    return list_newest_first(query, limit, before)


def list_newest_first(query: JobQuery, limit: int, before: int | None) -> list[JobSnapshot]:
    with reading.snapshot():
        ids = newest_from_tables(query, limit, before)
        return describe_jobs(BitMap64(select(query).newest(limit, before) if ids is None else ids))


def list_slowest_jobs(query: JobQuery | None = None, *, limit: int = 50) -> list[JobSnapshot]:
    """Up to ``limit`` matching jobs that have a run time: longest first, then newest id first."""
    return list_longest("run_ms", with_timings(checked_query(query)), checked_size(limit), None)


def list_longest(
    measure: Measure, query: JobQuery, limit: int, before: Place | None
) -> list[JobSnapshot]:
    """A page by run time or by wait, in which the jobs without timings come last."""
    with reading.snapshot():
        jobs = describe_jobs(BitMap64(select(query).longest(measure, limit, before)))
    return sorted(jobs, key=lambda job: place_of(measure, job), reverse=True)


def place_of(measure: Measure, job: JobSnapshot) -> Place:
    ms = getattr(job, measure)
    return Place(UNTIMED if ms is None else ms, job.id)


def iter_jobs(query: JobQuery | None = None) -> Iterator[JobSnapshot]:
    """Every matching job, newest id first, a page at a time and in no long transaction."""
    return chain.from_iterable(_pages(query))


def aiter_jobs(query: JobQuery | None = None) -> AsyncIterator[JobSnapshot]:
    async def read(pages: Iterator[list[JobSnapshot]]) -> AsyncIterator[JobSnapshot]:
        while page := await sync_to_async(lambda: next(pages, []))():
            for job in page:
                yield job

    return read(_pages(query))


def _pages(query: JobQuery | None) -> Iterator[list[JobSnapshot]]:
    """In the scope of this call, wherever they are read."""
    scopes, before = current_scopes(), None

    def next_page() -> list[JobSnapshot]:
        nonlocal before
        with using_scopes((*scopes, *current_scopes())):
            page = list_jobs(query, limit=MAX_LIMIT, before=before)
        before = page[-1].id if page else 0
        return page

    return iter(next_page, [])


def get_job(id: int) -> JobSnapshot | None:
    return next(iter(get_jobs([id])), None)


def get_jobs(ids: Sequence[int]) -> list[JobSnapshot]:
    """Those of up to 1,000 ids that exist, newest first."""
    if len(ids) > MAX_LIMIT:
        raise ValueError(f"get_jobs takes at most {MAX_LIMIT:,} ids.")
    known = [id for id in map(checked_id, ids) if 0 < id <= MAX_JOB_ID]
    with reading.snapshot():
        return describe_jobs(BitMap64(known))


def list_attempts(id: int) -> list[AttemptSnapshot]:
    """A job's attempts, oldest first, without their error text."""
    if not 0 < checked_id(id) <= MAX_JOB_ID:
        return []
    rows = Attempt.objects.filter(job_id=id).order_by("number").values(*_ATTEMPT_COLUMNS)
    for row in rows:
        row["outcome"] = row["outcome"] and Outcome(row["outcome"])
        row["warnings"] = tuple(row["warnings"].splitlines())
    return [AttemptSnapshot(**row) for row in rows]


def count_descendants(id: int, limit: int) -> tuple[Counter[str], bool]:
    """By state, of the nearest ``limit``, and whether there are more."""
    found = descendants_of(id, limit + 1)
    jobs = Job.objects.filter(id__in=list(found)[:limit])
    return Counter(jobs.values_list("state", flat=True)), len(found) > limit


def is_isolated_next(job: JobSnapshot) -> bool:
    """Whether a timeout or a loss has earned this waiting job an executor to itself."""
    has_run = job.state is JobState.SCHEDULED and job.attempts > 0
    return has_run and Job.objects.filter(id=job.id, isolate=True).exists()


def checked_id(id: object) -> int:
    if type(id) is not int:
        raise TypeError(f"A job's id is an integer, not {type(id).__name__}.")
    return id


def checked_size(limit: object) -> int:
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"limit must be a whole number from 1 to {MAX_LIMIT:,}.")
    return limit


def describe_jobs(ids: BitMap64) -> list[JobSnapshot]:
    if not (ids := within_scope(ids)):
        return []
    # Raw SQL: the ORM takes longer to build this query than the database to answer it.
    computed = {
        "due_at": sql.readable_time("due_at"),
        "deadline": sql.readable_time("deadline"),
        "held": f"state = 'scheduled' AND waits_for IN {HOLDS}",
    }
    computed |= {name: sql.time_as_text(computed.get(name, name)) for name in _JOB_TIMES}
    columns = (computed.get(name, name) for name in _JOB_COLUMNS)
    found = sql.fetch_unscoped(
        f"""SELECT {", ".join(columns)}, progress_done, progress_total FROM backwave_job
        LEFT JOIN (SELECT job_id, number, progress_done, progress_total FROM backwave_attempt)
            latest ON job_id = id AND number = attempts AND state <> 'scheduled'
        WHERE {sql.among_ids("id", ids)} ORDER BY id DESC"""
    )
    rows: list[dict[str, Any]] = [
        dict(
            zip(_JOB_COLUMNS, values, strict=True), progress=None if done is None else (done, total)
        )
        for *values, done, total in found
    ]
    tags = defaultdict(list)
    for job_id, key, value in sql.fetch_unscoped(
        f"SELECT job_id, key, value FROM backwave_tag WHERE {sql.among_ids('job_id', ids)}"
    ):
        tags[job_id].append(JobTag(key, value))
    aware = sql.time_zone_setter()
    for row in rows:
        for name, choices in _JOB_CHOICES.items():
            row[name] = row[name] and choices(row[name])
        row["held"] = bool(row["held"])
        for name in _JOB_TIMES:
            row[name] = row[name] and aware(row[name])
    return [JobSnapshot(**row, tags=JobTags(tags[row["id"]])) for row in rows]
