"""Failures by fingerprint: their status and their dead letters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from django.db.models import Max, Min

from jobs.core.query import LONG_AGO, Counts, JobQuery, checked_fingerprint
from jobs.core.scope import current_scopes, unscoped
from jobs.core.states import FailureStatus, JobState
from jobs.db import reading, sql
from jobs.models import Attempt, FailureRecord
from jobs.models.failure import SAVED
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import ranked
from jobs.monitor.selection.querysets import checked_limit
from jobs.monitor.triage.dead_letters import dead_letters_of

# Within a filter, the latest attempt is looked for among this many of the newest jobs.
_RECENT_JOBS = 500


@dataclass(frozen=True, slots=True)
class Failure:
    """One way in which a job type fails."""

    fingerprint: str
    wire_name: str
    error_type: str
    location: str | None
    """The module and function that raised, if a frame was in the application's own code."""
    status: FailureStatus | None
    """``None`` inside a scope, which leaves out all after ``dead_letters`` too."""
    first_at: datetime
    last_at: datetime
    """When the first and the latest attempt failed this way, whatever the query."""
    dead_letters: int
    resolved_at: datetime | None = None
    regressed_at: datetime | None = None
    """When an attempt that started after ``resolved_at`` first failed this way."""
    first_release: str | None = None
    regressed_release: str | None = None
    """The releases that ran the attempts at ``first_at`` and at ``regressed_at``."""
    backfilled: bool = False
    """It was made for attempts that were stored without a fingerprint."""


_COLUMNS = [field.name for field in fields(Failure) if field.name != "dead_letters"]
_TIMES = [name for name in _COLUMNS if name.endswith("_at")]


def list_failures(query: JobQuery | None = None, *, limit: int = 20) -> list[Failure]:
    """The failures that have dead letters within the query, largest first."""
    limit = checked_limit(limit)
    with reading.snapshot():
        largest = ranked(count_dead_letters(query), limit)
        return load_failures({each.value: each.count for each in largest})


def count_dead_letters(query: JobQuery | None) -> Counts:
    """By fingerprint. Only inside a snapshot."""
    if (narrowed := dead_letters_of(query)) is None:
        return {}
    return select(narrowed).by_field("fingerprint")


def get_failure(fingerprint: str) -> Failure | None:
    try:
        fingerprint = checked_fingerprint(fingerprint)
    except ValueError:
        return None
    query = JobQuery(state=JobState.DEAD_LETTERED, fingerprint=fingerprint)
    with reading.snapshot():
        return next(iter(load_failures({fingerprint: select(query).count()})), None)


def find_latest_attempt(fingerprint: str, query: JobQuery) -> tuple[int, int] | None:
    """The job id and number of the last attempt that failed this way, among the query's jobs."""
    attempts = Attempt.objects.filter(fingerprint=fingerprint).order_by("-failed_at")
    if query.release:
        attempts = attempts.filter(release=query.release)
    with reading.snapshot():
        if not (scope := query.without_failure()).is_empty:
            ever = replace(
                scope, fingerprint=fingerprint, failed_since=LONG_AGO, release=query.release
            )
            attempts = attempts.filter(job__in=select(ever).newest(_RECENT_JOBS, None))
        return attempts.values_list("job", "number").first()


def load_failures(dead_letters: Mapping[str, int]) -> list[Failure]:
    """In the order given, from the number of dead letters by fingerprint."""
    read, found = _rows_in_scope if current_scopes() else _rows, {}
    for row in read(dead_letters.keys()):
        found[row["fingerprint"]] = Failure(**row, dead_letters=dead_letters[row["fingerprint"]])
    return [found[fingerprint] for fingerprint in dead_letters if fingerprint in found]


def _rows(fingerprints: Collection[str]) -> list[dict[str, Any]]:
    if not fingerprints:
        return []
    # Raw SQL: the ORM takes longer to build this query than the database to answer it.
    columns = {name: SAVED.get(name, name) for name in _COLUMNS}
    columns |= {name: sql.time_as_text(columns[name]) for name in _TIMES}
    among, parameter = sql.among_texts("fingerprint", fingerprints)
    statement = f"SELECT {', '.join(columns.values())} FROM backwave_failure WHERE {among}"
    rows = [dict(zip(columns, row, strict=True)) for row in sql.fetch(statement, [parameter])]
    aware = sql.time_zone_setter()
    for row in rows:
        row["status"] = FailureStatus("regressed" if row["regressed_at"] else row["status"])
        row["backfilled"] = bool(row["backfilled"])
        for name in _TIMES:
            row[name] = row[name] and aware(row[name])
    return rows


def _rows_in_scope(fingerprints: Collection[str]) -> list[dict[str, Any]]:
    """Those that an attempt in the scope has, with the times of those attempts."""
    attempts = Attempt.objects.filter(fingerprint__in=fingerprints).values("fingerprint")
    times = attempts.annotate(first_at=Min("failed_at"), last_at=Max("failed_at"))
    seen = {row["fingerprint"]: row for row in times}
    with unscoped():
        rows = FailureRecord.objects.filter(pk__in=seen)
        names = rows.values("fingerprint", "wire_name", "error_type", "location")
        return [{**row, **seen[row["fingerprint"]], "status": None} for row in names]
