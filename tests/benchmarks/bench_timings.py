"""Percentiles and tables of timings, against hand-written SQL on the same database."""

from functools import partial
from unittest import mock

from django.db import connection

from jobs import JobQuery, JobTagPredicate, monitor
from jobs.index.memos import Memos
from jobs.monitor.timings.percentiles import get_timings_page
from tests.benchmarks.traffic import traffic

# SQLite has no percentile function.
DATABASES = ["postgres"]

_FIGURES = """count(*), sum(worker_ms),
    percentile_disc('{0.5,0.95,0.99,1}'::float8[]) WITHIN GROUP (ORDER BY run_ms),
    percentile_disc('{0.5,0.95,0.99,1}'::float8[]) WITHIN GROUP (ORDER BY wait_ms)"""
_TENANTS = """backwave_tag JOIN backwave_job ON backwave_job.id = job_id
    WHERE key = 'tenant' AND run_ms IS NOT NULL"""
_BILLING = "id IN (SELECT job_id FROM backwave_tag WHERE key IS NULL AND value = 'billing')"
_P95 = "percentile_disc(0.95) WITHIN GROUP (ORDER BY run_ms)"


def run(bench):
    billing = JobQuery(tag_predicates=[JobTagPredicate.has_label("billing")])
    by_tenant = partial(get_timings_page, ("tag", "tenant"), None, limit=20)
    cases = {
        "Percentiles: everything": (lambda: [monitor.get_timings()], _whole("true"), 100),
        "Percentiles: a common label": (
            lambda: [monitor.get_timings(billing)],
            _whole(_BILLING),
            100,
        ),
        "The first 20 tenants by worker time": (
            lambda: by_tenant().rows,
            _first_twenty("sum(worker_ms)", 1),
            20,
        ),
        "The first 20 tenants by p95": (
            lambda: by_tenant(order="run_p95").rows,
            _first_twenty(_P95, 20),
            3,
        ),
    }
    with bench.database(bench.jobs) as database, traffic(database):
        for name, (ours, forms, target) in cases.items():
            _check_equal(ours, forms)
            trial = {form: partial(_fetch, form) for form in forms}
            times = bench.time(trial, rounds=1, warm_up=0)
            # SQL takes seconds, so the first call after it has the worker's folds to catch up on.
            rival = trial[min(times, key=times.get)]
            first_time = partial(_with_nothing_kept, ours)
            contenders = {"after a fold": ours, "index": ours, "first time": first_time}
            figures = bench.time(contenders | {"SQL": rival}, rounds=9)
            bench.report(
                name, figures, "ms", ratio=figures["SQL"] / figures["index"], at_least=target
            )


def _with_nothing_kept(read):
    """As for a filter that the process has not counted before."""
    with mock.patch.object(Memos, "of", Memos().of):
        return read()


def _whole(condition):
    return [f"SELECT NULL, {_FIGURES} FROM backwave_job WHERE run_ms IS NOT NULL AND {condition}"]


def _first_twenty(order, fewest):
    """Two ways to write it, of which the faster counts: in one pass, or ranking first."""
    first = f"GROUP BY value HAVING count(*) >= {fewest} ORDER BY {order} DESC, value LIMIT 20"
    rows = f"SELECT value, {_FIGURES} FROM {_TENANTS}"
    return [
        f"{rows} {first}",
        f"{rows} AND value IN (SELECT value FROM {_TENANTS} {first}) {first}",
    ]


def _fetch(statement):
    with monitor.snapshot(), connection.cursor() as cursor:
        # The default would sort on disk.
        cursor.execute("SET LOCAL work_mem = '256MB'")
        cursor.execute(statement)
        return cursor.fetchall()


def _check_equal(ours, forms):
    def listed(p):
        return [p.p50, p.p95, p.p99, p.max]

    with monitor.snapshot():
        rows = [(t.value, t.jobs, t.worker_ms, listed(t.run), listed(t.wait)) for t in ours()]
        for form in forms:
            assert rows == _fetch(form)
