"""Failed attempts over time. A requeue or a cancel changes jobs, and so none of this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise

from pyroaring import BitMap64

from jobs.core.query import Counts, JobQuery
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.querysets import checked_edges, checked_query


@dataclass(frozen=True, slots=True)
class FailurePeriod:
    """The attempts that failed in one half-open period."""

    since: datetime
    until: datetime
    jobs: int
    attempts: int
    dead_lettered: int
    """How many of the attempts made their job a dead letter, even if it was requeued since."""


@dataclass(frozen=True, slots=True)
class FailureHistory:
    periods: list[FailurePeriod]
    jobs: int
    """Over all periods, in which a job counts once."""
    jobs_by_fingerprint: Counts
    trends: dict[str, list[int]]
    """By fingerprint, the attempts in each period."""


def get_failure_history(
    edges: Sequence[datetime], query: JobQuery | None = None
) -> list[FailurePeriod]:
    """The failed attempts of the query's jobs, in each period between two ascending ``edges``.

    The query's ``fingerprint`` and ``error_type`` apply to the attempts.
    """
    return read_history(edges, checked_query(query)).periods


def read_history(edges: Sequence[datetime], query: JobQuery) -> FailureHistory:
    if not (spans := list(pairwise(checked_edges(edges)))):
        return FailureHistory([], 0, {}, {})
    # A period is what turns the query's other filters on failures towards the attempts.
    since = max(edges[0], query.failed_since or edges[0], key=lambda time: time.astimezone(UTC))
    with reading.snapshot():
        found = select(replace(query, failed_since=since)).failed_attempts(spans)
    periods, all_jobs = [], BitMap64()
    jobs_of = defaultdict[str, BitMap64](BitMap64)
    trends = defaultdict[str, list[int]](lambda: [0] * len(spans))
    for place, attempts in enumerate(found):
        jobs, dead_lettered = BitMap64(), 0
        for fingerprint, (every, final) in attempts.items():
            jobs |= (ids := BitMap64(every))
            jobs_of[fingerprint] |= ids
            trends[fingerprint][place] = len(every)
            dead_lettered += len(final)
        total = sum(len(every) for every, _ in attempts.values())
        periods.append(FailurePeriod(*spans[place], len(jobs), total, dead_lettered))
        all_jobs |= jobs
    counts = {fingerprint: len(ids) for fingerprint, ids in jobs_of.items()}
    return FailureHistory(periods, len(all_jobs), counts, dict(trends))
