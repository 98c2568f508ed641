"""One worker empties a queue of no-op jobs, in a new database each time."""

from tests.benchmarks.contenders.running import ours, peer

# How many jobs make a run of a few seconds.
JOBS_AT_DEFAULT = {
    "Backwave": 8000,
    "pgqueuer": 12_000,
    "Procrastinate": 1200,
    "django-tasks-db": 600,
}
JOBS_WHEN_TUNED = {"Backwave": 20_000, "pgqueuer": 30_000, "Procrastinate": 1200}


def drain_rate(bench, name, *concurrency, failing=""):
    """Jobs a second. Without a concurrency, the contender runs at its own default.

    ``failing`` is for our own worker.
    """
    jobs = min((JOBS_WHEN_TUNED if concurrency else JOBS_AT_DEFAULT)[name], bench.jobs)
    if name != "Backwave":
        with peer(bench, name) as contender:
            return contender.drain(jobs, *concurrency)
    with bench.database() as database:
        contender = ours(database, FAILING=failing)
        rate = contender.drain(jobs, *concurrency)
        # The rate counts only if every attempt, and the tag that it added, was stored.
        outcome = "failed" if failing else "succeeded"
        for rows in (f"attempt WHERE outcome = '{outcome}'", "tag WHERE value = 'processed'"):
            assert contender.execute(f"SELECT count(*) FROM backwave_{rows}") == jobs
        return rate


def report_against_peers(bench, title, rates, targets):
    """One row for each peer. ``rates`` starts with ours, and ``targets`` follows the peers."""
    (our_name, our_rate), *peers = rates.items()
    for (name, rate), target in zip(peers, targets, strict=True):
        figures = {our_name: our_rate, name: rate}
        work = f"{title}: {name}"
        bench.report(work, figures, "jobs/s", ratio=our_rate / rate, at_least=target)
