"""Enqueueing, against the last release's."""

from functools import partial

from tests.benchmarks.against_release import compare
from tests.benchmarks.contenders.running import ours

DATABASES = ["postgres"]

JOBS = {"single": 1000, "bulk": 10_000}


def run(bench):
    with bench.database() as new, bench.database(release=True) as old:
        for command, jobs in JOBS.items():
            today, release = (partial(ours(each).measure, command, jobs) for each in (new, old))
            compare(bench, f"Enqueue, {command}", today, release, "jobs/s", rounds=9, at_least=0.95)
