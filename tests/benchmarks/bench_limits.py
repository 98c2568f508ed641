"""Jobs take turns over 1,000 keys, with ``Limit(running=1)`` or Procrastinate's ``lock``."""

from functools import partial

from tests.benchmarks.contenders.running import OURS, drain

JOBS = 5000


def run(bench):
    def rate(name, *concurrency):
        return partial(drain, bench, name, JOBS, *concurrency, KEYS="1000")

    work = "One job at a time for each of 1,000 keys"
    rivals = {"Procrastinate's `lock`": (rate("Procrastinate"), 3)}
    bench.compare(f"{work}, at the defaults", "jobs/s", rate(OURS), rivals)
    rivals = {"Procrastinate's `lock` at 4": (rate("Procrastinate", 4), 3)}
    bench.compare(f"{work}, 500 at once", "jobs/s", rate(OURS, 500), rivals)
