"""How soon an idle worker, at its defaults, starts a new job."""

from functools import partial

from tests.benchmarks.contenders.running import figure_of, ours, peer

DATABASES = ["postgres"]

JOBS = 60


def run(bench):
    with bench.database() as database, peer(bench, "Procrastinate") as rival:
        pair = {"Backwave": ours(database), "Procrastinate": rival}
        contenders = {name: partial(_median_wait, one) for name, one in pair.items()}
        waits = bench.interleave(contenders, rounds=3, warm_up=0)
    ratio = waits["Backwave"] / waits["Procrastinate"]
    bench.report("Idle pick-up", waits, "ms", ratio=ratio, at_most=1)


def _median_wait(contender):
    """From just before the call to enqueue until the handler's first line."""
    with contender.idle_worker(JOBS) as worker:
        contender.do("trickle", JOBS)
        return figure_of(worker)
