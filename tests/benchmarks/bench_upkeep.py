"""What the facet index costs writers: its triggers, and the worker's folding."""

import itertools
import json
import time
from functools import partial

from jobs import JobTags, enqueue_many
from jobs.index import maintenance, triggers
from tests.benchmarks.contenders.running import ours
from tests.handlers.monitor import traffic

DATABASES = ["postgres"]

# Each concurrency, and how many jobs make a run of a few seconds.
DRAINS = {8: 4000, 500: 30_000}


def run(bench):
    def compare(name, rate, rounds):
        contenders = {"on": partial(rate, True), "off": partial(rate, False)}
        rates = bench.interleave(contenders, rounds=rounds, warm_up=0)
        ratio = rates["on"] / rates["off"]
        bench.report(f"Index and {name}", rates, "jobs/s", ratio=ratio, at_least=0.85)

    with bench.database():
        jobs = map(_tagged, itertools.count())

        def singly(count):
            for job in itertools.islice(jobs, count):
                job.enqueue()

        def in_a_list(count):
            enqueue_many([job.prepare() for job in itertools.islice(jobs, count)])

        compare("single enqueue", partial(_enqueue_rate, singly, 100), rounds=40)
        compare("bulk enqueue", partial(_enqueue_rate, in_a_list, 1000), rounds=30)
    for concurrency, count in DRAINS.items():
        drain = partial(_drain_rate, bench, count, concurrency)
        compare(f"a worker at concurrency {concurrency}", drain, rounds=5)


def _tagged(number):
    tags = JobTags.EMPTY.with_tag("tenant", str(number % 2000))
    return traffic.using(tags=tags.with_tag("region", str(number % 5)))


def _enqueue_rate(enqueue, count, indexed):
    """An enqueue meets only the triggers. Short turns keep the machine's drift out of the ratio."""
    (triggers.install if indexed else triggers.remove)()
    enqueue(5)
    start = time.perf_counter()
    enqueue(count)
    return count / (time.perf_counter() - start)


def _drain_rate(bench, count, concurrency, indexed):
    with bench.database() as database:
        if not indexed:
            maintenance.switch_off()
        setting = json.dumps({"FACET_INDEX": indexed})
        return ours(database, BACKWAVE_TEST_SETTINGS=setting).drain(count, concurrency)
