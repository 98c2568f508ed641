"""The sidebar's counts, against hand-written GROUP BY on the same database."""

from functools import partial

from django.db import connection

from jobs import JobQuery, JobState, JobTagPredicate, monitor
from tests.benchmarks.traffic import traffic

_TAGGED = "SELECT job_id FROM backwave_tag WHERE "


def run(bench):
    with bench.database(bench.jobs) as database, traffic(database) as rate:
        for name, (query, ids, is_broad) in _scopes().items():
            forms = _group_by(ids)
            _check_equal(query, forms)
            trial = {form: partial(_execute, statements) for form, statements in forms.items()}
            times = bench.time(trial, rounds=1, warm_up=0)
            contenders = {
                "index": partial(monitor.get_sidebar, query),
                "GROUP BY": trial[min(times, key=times.get)],
            }
            figures = bench.time(contenders, rounds=5, warm_up=0)
            jobs = monitor.count_jobs(query)
            bench.report(
                f"Sidebar counts: {name} ({jobs:,} jobs)",
                figures,
                "ms",
                ratio=figures["GROUP BY"] / figures["index"],
                at_least=20 if is_broad else 1 if jobs >= 100_000 else 0.67,
            )
        bench.report("Meanwhile", {"the worker finished": rate()}, "jobs/s")


def _scopes():
    def tagged(key, value):
        return JobQuery(tag_predicates=[JobTagPredicate(key, value)])

    def tenant(value):
        return (
            tagged("tenant", value),
            f"IN ({_TAGGED} key = 'tenant' AND value = '{value}')",
            False,
        )

    tenants = monitor.get_tag_facet("tenant")
    return {
        "everything": (JobQuery(), None, True),
        "has key order": (tagged("order", None), f"IN ({_TAGGED} key = 'order')", True),
        "a common label": (
            tagged(None, "billing"),
            f"IN ({_TAGGED} key IS NULL AND value = 'billing')",
            True,
        ),
        "the largest tenant": tenant(tenants[0].value),
        "all but the largest tenant": (
            JobQuery(excluded_tags=[JobTagPredicate("tenant", tenants[0].value)]),
            f"NOT IN ({_TAGGED} key = 'tenant' AND value = '{tenants[0].value}')",
            True,
        ),
        "dead letters": (
            JobQuery(state=JobState.DEAD_LETTERED),
            "IN (SELECT id FROM backwave_job WHERE state = 'dead_lettered')",
            False,
        ),
        "one tenant": tenant(tenants[min(43, len(tenants) - 1)].value),
    }


def _group_by(ids):
    """Two ways to write it, of which the faster counts. Neither lists the values of ``order``."""
    jobs, tags = (f"id {ids}", f"job_id {ids}") if ids else ("true", "true")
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
    if ids and connection.vendor == "sqlite":
        # There, each branch would probe its index once per job and value.
        by_index = by_index.replace("job_id IN", "+job_id IN")
    return {"one pass": [fields, one_pass], "by index": [fields, by_index]}


def _execute(statements):
    # In a snapshot as the sidebar is, which also spares PostgreSQL its JIT compiler.
    with monitor.snapshot(), connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
            rows = cursor.fetchall()
    return rows


def _check_equal(query, forms):
    with monitor.snapshot():
        ours = {facet.value: facet.count for facet in monitor.get_tag_facet("tenant", query)}
        for statements in forms.values():
            assert ours == {value: n for key, value, n in _execute(statements) if key == "tenant"}
