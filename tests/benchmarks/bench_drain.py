"""One worker process runs no-op jobs, each contender at its best concurrency."""

from functools import partial

from tests.benchmarks.contenders.running import ours, peer, peers_python

DATABASES = ["postgres"]

# How many jobs make a run of a few seconds, and the concurrencies to try.
FIELD = {
    "Backwave": (20_000, [100, 250, 500, 1000]),
    "Procrastinate": (2000, [1, 4, 16, 64]),
    "django-tasks-db": (800, [1]),
    "pgqueuer": (20_000, [100, 500, 2000]),
}


def run(bench):
    python = peers_python(bench)

    def drain(name, concurrency, jobs=None):
        jobs = jobs or FIELD[name][0]
        if name != "Backwave":
            with peer(bench, python, name) as contender:
                return contender.drain(jobs, concurrency)
        with bench.database() as database:
            rate = ours(database).drain(jobs, concurrency)
            done = "SELECT count(*) FROM backwave_attempt WHERE outcome = 'succeeded'"
            assert ours(database).execute(done) == jobs
            return rate

    contenders = {}
    for name, (_, choices) in FIELD.items():
        rates = {choice: drain(name, choice) for choice in choices}
        bench.say(f"{name} by concurrency: { {c: round(rate) for c, rate in rates.items()} }")
        best = max(rates, key=rates.get)
        contenders[f"{name} at {best}"] = partial(drain, name, best)
    contenders["Backwave at its default"] = partial(drain, "Backwave", 8, 4000)
    contenders["pgqueuer at its default"] = partial(drain, "pgqueuer", 10, 6000)
    rates = bench.interleave(contenders, rounds=3, warm_up=0)
    backwave, procrastinate, *_ = rates.values()
    bench.report("Drain", rates, "jobs/s", ratio=backwave / procrastinate, at_least=8)
