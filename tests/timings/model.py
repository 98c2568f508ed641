"""Timings in plain Python, from the attempts table alone."""

import math
from datetime import timedelta
from fractions import Fraction
from itertools import pairwise

from jobs import monitor
from jobs.models import Attempt
from jobs.monitor.listing import list_longest, place_of
from jobs.monitor.timings.percentiles import get_heatmap, get_timings_page
from jobs.monitor.values import Percentiles, Timings
from tests.monitor import model

MILLISECOND = timedelta(milliseconds=1)
CUTS = [0, 1, 250, 86_400_000]


def stored_jobs():
    """``model.stored_jobs``, with the copied columns worked out afresh."""
    jobs = {job["id"]: job for job in model.stored_jobs()}
    for job in jobs.values():
        job.update(run_ms=None, wait_ms=None, worker_ms=None, release=None, last_end=None)
    for attempt in Attempt.objects.order_by("number"):
        job = jobs[attempt.job_id]
        if attempt.outcome not in (None, "lost", "released"):
            since = max(attempt.due_at, job["last_end"] or attempt.due_at)
            job["run_ms"] = (attempt.finished_at - attempt.started_at) // MILLISECOND
            job["wait_ms"] = max((attempt.started_at - since) // MILLISECOND, 0)
            job["worker_ms"] = (job["worker_ms"] or 0) + job["run_ms"]
        job.update(release=attempt.release, last_end=attempt.finished_at)
    return list(jobs.values())


def matches(job, query):
    for name in ("run_ms", "wait_ms"):
        low, high = getattr(query, f"min_{name}"), getattr(query, f"max_{name}")
        if (low, high) != (None, None) and not (
            job[name] is not None
            and (low or 0) <= job[name] <= (math.inf if high is None else high)
        ):
            return False
    return query.release in (None, job["release"]) and model.matches(job, query)


def timings(value, jobs):
    def percentiles(name):
        ordered = sorted(job[name] for job in jobs)
        ranks = (math.ceil(Fraction(len(jobs) * percent, 100)) for percent in (50, 95, 99, 100))
        return Percentiles(*(ordered[rank - 1] if ordered else None for rank in ranks))

    total = sum(job["worker_ms"] for job in jobs)
    return Timings(value, len(jobs), total, percentiles("run_ms"), percentiles("wait_ms"))


def table(jobs, values_of):
    values = {value for job in jobs for value in values_of(job)} - {None}
    rows = [timings(value, [job for job in jobs if value in values_of(job)]) for value in values]
    return sorted(rows, key=lambda row: (-row.worker_ms, row.value))


def check_timings(stored, query, edges):
    jobs = [job for job in stored if matches(job, query)]
    timed = [job for job in jobs if job["run_ms"] is not None]
    assert monitor.count_jobs(query) == len(jobs)
    assert monitor.get_timings(query) == timings(None, timed)
    for name in ("release", "phase"):
        rows = table(timed, lambda job, name=name: [job[name]])
        assert monitor.get_field_timings(name, query) == rows
    for key in ("tenant", ""):
        rows = table(timed, lambda job, k=key: [t.value for t in job["tags"] if (t.key or "") == k])
        assert monitor.get_tag_timings(key, query, limit=2) == rows[:2]
    rows.sort(key=lambda row: (-row.wait.max, row.value))
    page = get_timings_page(("tag", ""), query, order="wait_max", limit=2, offset=1)
    assert (page.rows, page.total) == (rows[1:3], len(rows))
    assert get_heatmap("run_ms", edges, CUTS, query) == [
        [
            sum(
                bool(job["finished_at"] and since <= job["finished_at"] < until)
                for job in timed
                if low <= job["run_ms"] < high
            )
            for low, high in pairwise([*CUTS, math.inf])
        ]
        for since, until in pairwise(edges)
    ]
    columns = ("id", "run_ms", "wait_ms", "worker_ms", "release")
    for measure in ("wait_ms", "run_ms"):
        jobs.sort(key=lambda job: (-1 if job[measure] is None else job[measure], job["id"]))
        listed = list_longest(measure, query, 3, None)
        while listed and (more := list_longest(measure, query, 5, place_of(measure, listed[-1]))):
            listed += more
        assert [[getattr(job, name) for name in columns] for job in reversed(listed)] == [
            [job[name] for name in columns] for job in jobs
        ]
    assert monitor.list_slowest_jobs(query, limit=4) == listed[: min(4, len(timed))]
