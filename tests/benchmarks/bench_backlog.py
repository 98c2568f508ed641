"""The drain again, behind a history and a backlog that each hold as many jobs as the workload."""

from jobs.index import maintenance
from tests.benchmarks.contenders.running import figure_of, megabytes_of, ours

DATABASES = ["postgres"]

JOBS = 20_000
CONCURRENCY = 500
LONG_RUN = 10 * JOBS


def run(bench):
    def small():
        with bench.database() as database:
            return ours(database).drain(JOBS, CONCURRENCY)

    def large():
        crowded.do("bulk", JOBS)
        return crowded.measure("work", JOBS, CONCURRENCY)

    with bench.database(bench.jobs) as database:
        crowded = ours(database)
        with maintenance.bulk_load():
            crowded.do("bulk", bench.jobs + LONG_RUN)
        crowded.execute("VACUUM ANALYZE")
        crowded.execute("CHECKPOINT")
        rates = bench.interleave({"crowded": large, "empty": small}, warm_up=0)
        ratio = rates["crowded"] / rates["empty"]
        bench.report("Drain, backlog and history", rates, "jobs/s", ratio=ratio, at_least=0.8)

        rate, sizes = _watch(crowded)
    bench.report(f"Drain of {LONG_RUN:,} there", {"crowded": rate}, "jobs/s")
    early, late = max(sizes[: len(sizes) // 4 + 1]), max(sizes)
    figures = {"first quarter": early, "whole run": late}
    bench.report("Worker's peak memory in it", figures, "MB", ratio=late / early, at_most=1.25)


def _watch(contender):
    sizes = []
    with contender.start("work", LONG_RUN, CONCURRENCY) as worker:
        return figure_of(worker, lambda: sizes.append(megabytes_of(worker))), sizes
