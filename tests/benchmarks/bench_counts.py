"""The sidebar's counts and the percentiles, as calls to the Monitor, against plain SQL.

Where SQL has two forms, the faster counts. The run fails if either disagrees with the Monitor.
"""

from functools import partial

from django.db import connection

from jobs import monitor
from jobs.monitor.timings.percentiles import get_timings_page
from tests.benchmarks.harness import fetch, timed
from tests.benchmarks.scopes import make_scopes
from tests.benchmarks.traffic import traffic

SIDEBAR_TARGETS = {
    "nearly every job": 40,
    "has key `order`": 40,
    "a common label": 40,
    "all but the largest tenant": 40,
    "the largest tenant": 1,
    "dead letters": 0.67,
    "one tenant": 0.67,
}
_FIGURES = """count(*), sum(worker_ms),
    percentile_disc('{0.5,0.95,0.99,1}'::float8[]) WITHIN GROUP (ORDER BY run_ms),
    percentile_disc('{0.5,0.95,0.99,1}'::float8[]) WITHIN GROUP (ORDER BY wait_ms)"""
_P95 = "percentile_disc(0.95) WITHIN GROUP (ORDER BY run_ms)"


def run(bench):
    with bench.database(bench.jobs) as database, traffic(database):
        scopes = make_scopes()
        for name, target in SIDEBAR_TARGETS.items():
            case = monitor.get_sidebar, _group_by, _same_counts
            _compare(bench, f"Sidebar counts: {name}", scopes[name], *case, "`GROUP BY`", target)
        # SQLite has no percentile function.
        if bench.vendor == "postgres":
            _percentiles(bench, scopes)


def _percentiles(bench, scopes):
    def compare(work, scope, ours, forms, target):
        case = ours, forms, partial(_same_timings, ours)
        _compare(bench, work, scopes[scope], *case, "`percentile_disc`", target)

    def by_p95(query):
        return get_timings_page(("tag", "tenant"), query, order="run_p95", limit=20).rows

    with connection.cursor() as cursor:
        # With less, SQL would sort on disk.
        cursor.execute("SET work_mem = '256MB'")
    wide = "nearly every job"
    for name in (wide, "a common label"):
        compare(f"Percentiles: {name}", name, lambda q: [monitor.get_timings(q)], _whole, 100)
    by_total = partial(monitor.get_tag_timings, "tenant")
    work = "Percentiles: the first 20 tenants by"
    compare(f"{work} worker time", wide, by_total, partial(_first_twenty, "sum(worker_ms)", 1), 20)
    compare(f"{work} p95", wide, by_p95, partial(_first_twenty, _P95, 20), 3)


def _compare(bench, work, scope, ours, forms, check, against, target):
    """``forms(filter)`` lists the ways to write it in SQL, each a list of statements."""
    first = scope()
    with monitor.snapshot():
        trial = [timed(_execute, form) for form in forms(first)]
        for _, rows in trial:
            check(first.query, rows)
    fastest = min(range(len(trial)), key=lambda number: trial[number][0])

    def own():
        # While SQL ran, the worker added to the index. This call catches up, as a busy process has.
        ours(scope().query)
        return timed(ours, scope().query)[0]

    def plain():
        return timed(_execute, forms(scope())[fastest])[0]

    bench.compare(work, "ms", own, {against: (plain, target)})


def _execute(statements):
    # In a snapshot as the Monitor is, which also spares PostgreSQL its JIT compiler.
    with monitor.snapshot():
        return [fetch(statement) for statement in statements][-1]


def _group_by(filter):
    """Neither form lists the values of ``order``, as the sidebar does not."""
    jobs, tags = filter.condition("id"), filter.condition("job_id")
    fields = f"""
        SELECT state, queue, wire_name, error_type, count(*) FROM backwave_job
        WHERE {jobs} GROUP BY 1, 2, 3, 4"""
    one_pass = f"""
        SELECT key, CASE WHEN key = 'order' THEN '' ELSE value END, count(*) FROM backwave_tag
        WHERE {tags} GROUP BY 1, 2"""
    by_index = f"""
        SELECT key, value, count(*) FROM backwave_tag
        WHERE key IN ('tenant', 'region', 'amount-band') AND {tags} GROUP BY 1, 2
        UNION ALL SELECT NULL, value, count(*) FROM backwave_tag
        WHERE key IS NULL AND {tags} GROUP BY 2
        UNION ALL SELECT 'order', '', count(*) FROM backwave_tag WHERE key = 'order' AND {tags}"""
    if connection.vendor == "sqlite":
        # There, each branch would probe its index once per job and value.
        by_index = by_index.replace("job_id IN", "+job_id IN")
    return [[fields, one_pass], [fields, by_index]]


def _same_counts(query, rows):
    ours = {facet.value: facet.count for facet in monitor.get_tag_facet("tenant", query)}
    assert ours == {value: count for key, value, count in rows if key == "tenant"}


def _whole(filter):
    jobs = f"backwave_job WHERE run_ms IS NOT NULL AND {filter.condition('id')}"
    return [[f"SELECT NULL, {_FIGURES} FROM {jobs}"]]


def _first_twenty(order, fewest, filter):
    """In one pass, or ranking first."""
    tenants = f"""backwave_tag JOIN backwave_job ON backwave_job.id = job_id
        WHERE key = 'tenant' AND run_ms IS NOT NULL AND {filter.condition("job_id")}"""
    first = f"GROUP BY value HAVING count(*) >= {fewest} ORDER BY {order} DESC, value LIMIT 20"
    rows = f"SELECT value, {_FIGURES} FROM {tenants}"
    return [
        [f"{rows} {first}"],
        [f"{rows} AND value IN (SELECT value FROM {tenants} {first}) {first}"],
    ]


def _same_timings(ours, query, rows):
    def listed(p):
        return [p.p50, p.p95, p.p99, p.max]

    found = [(t.value, t.jobs, t.worker_ms, listed(t.run), listed(t.wait)) for t in ours(query)]
    # In a small workload, fewer than 20 tenants have enough jobs to be ranked.
    assert rows
    assert found[: len(rows)] == rows
