"""The drain of jobs that all fail in the same way, against the last release's."""

from functools import partial

from tests.benchmarks.against_release import compare
from tests.benchmarks.bench_release_drain import SETTINGS
from tests.benchmarks.draining import drain_rate

DATABASES = ["postgres"]


def run(bench):
    for name, concurrency in SETTINGS.items():
        today = partial(drain_rate, bench, "Backwave", *concurrency, failing=True)
        release = partial(today, release=True)
        compare(
            bench, f"Drain of failures {name}", today, release, "jobs/s", rounds=3, at_least=0.8
        )
