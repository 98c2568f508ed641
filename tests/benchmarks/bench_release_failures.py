"""The drain of jobs that all fail in the same way, against the last release's."""

from functools import partial

from tests.benchmarks.against_release import compare
from tests.benchmarks.draining import drain_rate

DATABASES = ["postgres"]

CASES = {
    "at the defaults": ([], "unheard"),
    "at concurrency 500": ([500], "unheard"),
    "at the defaults, with a receiver of job_dead_lettered": ([], "heard"),
}


def run(bench):
    for name, (concurrency, failing) in CASES.items():
        today = partial(drain_rate, bench, "Backwave", *concurrency, failing=failing)
        release = partial(today, release=True)
        compare(
            bench, f"Drain of failures {name}", today, release, "jobs/s", rounds=3, at_least=0.8
        )
