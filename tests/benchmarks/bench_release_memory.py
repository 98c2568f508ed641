"""An idle worker's memory, all its processes together, against the last release's."""

import time
from functools import partial

from tests.benchmarks.against_release import compare
from tests.benchmarks.contenders.running import megabytes_of, ours

DATABASES = ["postgres"]

# Long enough for a lease renewal and some rounds of maintenance, which load code of their own.
IDLE_SECONDS = 6


def run(bench):
    def megabytes(release):
        with bench.database(release=release) as database, ours(database).idle_worker() as worker:
            time.sleep(IDLE_SECONDS)
            return megabytes_of(worker)

    today, release = partial(megabytes, False), partial(megabytes, True)
    # The warm-up writes the bytecode. A process that has compiled its modules is larger.
    compare(bench, "Idle worker's PSS", today, release, "MB", rounds=1, warm_up=1, at_most=1.6)
