"""One worker empties a queue of jobs that do nothing. Each count makes a run of a few seconds."""

from functools import partial

from tests.benchmarks.contenders.running import OURS, drain


def run(bench):
    def rate(*arguments):
        return partial(drain, bench, *arguments)

    rivals = {
        "pgqueuer": (rate("pgqueuer", 20_000), 1.5),
        "Procrastinate": (rate("Procrastinate", 1200), 6),
        "django-tasks-db": (rate("django-tasks-db", 600), None),
    }
    bench.compare("No-op jobs, at the defaults", "jobs/s", rate(OURS, 20_000), rivals)
    # The best of 8, 64 and 1,000 for us, 100, 500 and 2,000 for pgqueuer, and 4 and 16 for
    # Procrastinate. django-tasks-db has nothing to tune.
    rivals = {
        "pgqueuer at 500": (rate("pgqueuer", 30_000, 500), 0.6),
        "Procrastinate at 16": (rate("Procrastinate", 1200, 16), 8),
    }
    bench.compare("No-op jobs, tuned: 64 at once", "jobs/s", rate(OURS, 20_000, 64), rivals)
