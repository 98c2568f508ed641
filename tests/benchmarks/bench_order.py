"""Our drain of no-op jobs where the claim has more to do, against the plain one."""

from functools import partial

from tests.benchmarks.contenders.running import OURS, drain

JOBS = 40_000


def run(bench):
    rate = partial(drain, bench, OURS, JOBS)
    rivals = {"the plain drain": (rate, 0.7)}
    bench.compare("10,000 fair keys", "jobs/s", partial(rate, FAIR_KEYS="10000"), rivals)
    work = f"Behind {bench.jobs:,} paused, held and later jobs"
    behind, rivals = partial(rate, BACKLOG=str(bench.jobs)), {"the plain drain": (rate, 0.9)}
    bench.compare(work, "jobs/s", behind, rivals)
