"""How soon an idle worker, at its defaults, starts each of 60 jobs that come about 30 ms apart."""

from functools import partial

from tests.benchmarks.contenders.running import OURS, contender, figure_of

JOBS = 60


def run(bench):
    with contender(bench, OURS) as ours, contender(bench, "Procrastinate") as peer:
        rivals = {"Procrastinate": (partial(_median_wait, peer), 1)}
        bench.compare("Pick-up by an idle worker", "ms", partial(_median_wait, ours), rivals)


def _median_wait(queue):
    """From just before the call to enqueue until the handler's first line."""
    with queue.idle_worker(JOBS) as worker:
        queue.do("trickle", JOBS)
        return figure_of(worker)
