"""The list that has the longest wait first.

A wait that still grows has no fixed place among those that have ended. So the jobs that wait for a
worker come first, then those that a limit holds, and then the others by the wait that they had.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice, product
from typing import NamedTuple

from django.db.models import Q
from pyroaring import BitMap64

from jobs.core.query import JobQuery
from jobs.core.states import HOLDS, NOT_HOLDS, Engine, JobPhase, JobState
from jobs.db import reading
from jobs.monitor.listing import describe_jobs, list_longest, place_of
from jobs.monitor.selection.protocol import Place
from jobs.monitor.selection.querysets import matching
from jobs.monitor.values import JobSnapshot
from jobs.monitor.waiting import may_be_due


class InLine(NamedTuple):
    """The place of a job that still waits. Lower places come first."""

    held: bool
    since: datetime
    id: int


Placed = tuple[InLine | Place, JobSnapshot]


def is_waiting(job: JobSnapshot, now: datetime) -> bool:
    return job.state is JobState.SCHEDULED and (job.held or job.due_at <= now)


def list_longest_wait(query: JobQuery, limit: int, before: InLine | Place | None) -> list[Placed]:
    with reading.snapshot() as snapshot:
        found: list[Placed] = []
        if not isinstance(before, Place):
            found += _in_line(query, limit, before, snapshot.now)
        start = before if isinstance(before, Place) else None
        return [*found, *islice(_others(query, limit, start, snapshot.now), limit - len(found))]


def _in_line(query: JobQuery, limit: int, after: InLine | None, now: datetime) -> list[Placed]:
    if query.state not in (None, JobState.SCHEDULED):
        return []
    query, places = replace(query, state=JobState.SCHEDULED), list[InLine]()
    for held, waits in ((False, NOT_HOLDS), (True, HOLDS)):
        if held and (len(places) >= limit or query.phase not in (None, JobPhase.HELD)):
            break
        if after and after.held > held:
            continue
        jobs = matching(query) if held else may_be_due(query).filter(due_at__lte=now)
        if after and after.held == held:
            later = Q(due_at__gt=after.since) | Q(id__gt=after.id)
            jobs = jobs.filter(later, due_at__gte=after.since)
        # An index has the jobs of each engine and wait in this order.
        for engine, wait in product(Engine, waits):
            line = jobs.filter(engine=engine.value, waits_for=wait).order_by("due_at", "id")
            places += [InLine(held, *row) for row in line.values_list("due_at", "id")[:limit]]
    first = {place.id: place for place in sorted(places)[:limit]}
    described = {job.id: job for job in describe_jobs(BitMap64([*first]))}
    return [(place, described[id]) for id, place in first.items() if id in described]


def _others(query: JobQuery, size: int, before: Place | None, now: datetime) -> Iterator[Placed]:
    while page := list_longest("wait_ms", query, size, before):
        yield from ((place_of("wait_ms", job), job) for job in page if not is_waiting(job, now))
        before = place_of("wait_ms", page[-1])
