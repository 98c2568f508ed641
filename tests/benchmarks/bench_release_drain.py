"""The drain, against the last release's."""

from functools import partial

from tests.benchmarks.against_release import compare
from tests.benchmarks.draining import drain_rate

DATABASES = ["postgres"]

SETTINGS = {"at the defaults": [], "at concurrency 500": [500]}


def run(bench):
    for name, concurrency in SETTINGS.items():
        today = partial(drain_rate, bench, "Backwave", *concurrency)
        release = partial(today, release=True)
        compare(bench, f"Drain {name}", today, release, "jobs/s", rounds=3, at_least=0.9)
