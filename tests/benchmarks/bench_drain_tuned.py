"""The drain, with every contender's worker at the concurrency that did best in a trial."""

from functools import partial

from tests.benchmarks.draining import drain_rate, report_against_peers

DATABASES = ["postgres"]

CONCURRENCIES = {
    "Backwave": [250, 500, 1000],
    "pgqueuer": [100, 500, 2000],
    "Procrastinate": [4, 16],
}
TARGETS = {"pgqueuer": 0.6, "Procrastinate": 8}


def run(bench):
    contenders = {}
    for name in ("Backwave", *TARGETS):
        trial = {choice: round(drain_rate(bench, name, choice)) for choice in CONCURRENCIES[name]}
        bench.say(f"{name} by concurrency: {trial}")
        best = max(trial, key=trial.get)
        contenders[f"{name} at {best}"] = partial(drain_rate, bench, name, best)
    rates = bench.interleave(contenders, rounds=3, warm_up=0)
    report_against_peers(bench, "Drain, tuned against tuned", rates, TARGETS.values())
