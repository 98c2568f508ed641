"""The drain, with every contender's worker at its own defaults."""

from functools import partial

from tests.benchmarks.draining import drain_rate, report_against_peers

DATABASES = ["postgres"]

TARGETS = {"pgqueuer": 0.6, "Procrastinate": 6, "django-tasks-db": None}


def run(bench):
    contenders = {name: partial(drain_rate, bench, name) for name in ("Backwave", *TARGETS)}
    rates = bench.interleave(contenders, rounds=3, warm_up=0)
    report_against_peers(bench, "Drain, default against default", rates, TARGETS.values())
