"""Enqueue, one job a commit and in lists."""

from functools import partial

from tests.benchmarks.contenders.running import ours, peer

DATABASES = ["postgres"]


def run(bench):
    with bench.database() as database, peer(bench, "Procrastinate") as rival:
        pair = {"Backwave": ours(database), "Procrastinate": rival}
        untagged = {"untagged": ours(database, UNTAGGED="1")}
        rates = _rates(bench, pair | untagged, "single", 1000)
        bare = {"Backwave": rates.pop("untagged"), "Procrastinate": rates["Procrastinate"]}
        _report(bench, "Single enqueue, untagged", bare, "jobs/s", at_least=1)
        _report(bench, "Single enqueue, 4 tags", rates, "jobs/s", at_least=0.8)
        # No peer encrypts, and in bulk the difference shows.
        trio = pair | {"Backwave": ours(database, CLEAR="1"), "encrypted": ours(database)}
        rates = _rates(bench, trio, "bulk", 10_000)
        _report(bench, "Bulk enqueue, 4 tags", rates, "jobs/s", at_least=1.3)


def _rates(bench, contenders, command, jobs):
    measures = {name: partial(one.measure, command, jobs) for name, one in contenders.items()}
    return bench.interleave(measures, rounds=9, warm_up=0)


def _report(bench, work, figures, unit, **target):
    ratio = figures["Backwave"] / figures["Procrastinate"]
    bench.report(work, figures, unit, ratio=ratio, **target)
