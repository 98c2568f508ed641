"""Limits: over many keys, in front of other work, and a rate over three workers."""

from contextlib import ExitStack
from functools import partial

from tests.benchmarks.contenders.running import ours, peer
from tests.benchmarks.draining import JOBS_AT_DEFAULT
from tests.support.waiting import wait_for

DATABASES = ["postgres"]

KEYS = {"KEYS": "1000"}
KEYED_JOBS = 5000
# Ours, and Procrastinate's.
CONCURRENCIES = {"default against default": ([], []), "tuned against tuned": ([500], [4])}
HELD = 100_000
RATE, SECONDS = 100, 20


def run(bench):
    for name, (our, their) in CONCURRENCIES.items():
        contenders = {
            "Backwave": partial(_our_drain, bench, KEYED_JOBS, *our, **KEYS),
            "Procrastinate": partial(_their_drain, bench, *their),
        }
        _compare(bench, f"One at a time over 1,000 keys, {name}", contenders, at_least=3)
    drain = partial(_our_drain, bench, JOBS_AT_DEFAULT["Backwave"])
    contenders = {"behind them": partial(drain, HELD=str(min(HELD, bench.jobs))), "alone": drain}
    _compare(bench, "Other work, with 100,000 held jobs in front", contenders, at_least=0.9)
    _rate(bench)


def _compare(bench, work, contenders, **target):
    rates = bench.interleave(contenders, rounds=3, warm_up=0)
    first, second = rates.values()
    bench.report(work, rates, "jobs/s", ratio=first / second, **target)


def _our_drain(bench, jobs, *concurrency, **variables):
    with bench.database() as database:
        return ours(database, **variables).drain(jobs, *concurrency)


def _their_drain(bench, *concurrency):
    with peer(bench, "Procrastinate", **KEYS) as contender:
        return contender.drain(KEYED_JOBS, *concurrency)


def _rate(bench):
    """From the time between each start and the one that came a second's allowance before it."""
    jobs = RATE * (SECONDS + 1)
    with bench.database() as database, ExitStack() as stack:
        contender = ours(database, RATE=f"{RATE}/s")
        for _ in range(3):
            stack.enter_context(contender.start("work", 0))
        wait_for(lambda: contender.execute("SELECT count(*) FROM backwave_worker") == 3)
        contender.do("bulk", jobs)
        started = "SELECT count(*) FROM backwave_attempt"
        wait_for(lambda: contender.execute(started) == jobs, timeout=10 * SECONDS)
        spans = f"""SELECT extract(epoch FROM started_at - lag(started_at, {RATE}) OVER (
            ORDER BY started_at))::float8 AS span FROM backwave_attempt"""
        mean, shortest = (
            contender.execute(f"SELECT {f}(span) FROM ({spans}) s") for f in ("avg", "min")
        )
        assert contender.execute("SELECT count(DISTINCT worker) FROM backwave_attempt") == 3
    for name, span, target in (
        ("on average", mean, {"at_least": 0.95}),
        ("at its fastest", shortest, {"at_most": 1}),
    ):
        figures = {"started": RATE / span, "allowed": RATE}
        bench.report(
            f"A rate over three workers, {name}", figures, "jobs/s", ratio=1 / span, **target
        )
