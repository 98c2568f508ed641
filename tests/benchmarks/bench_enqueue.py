"""Enqueue, one job a commit and in lists of 1,000."""

from dataclasses import replace
from functools import partial

from tests.benchmarks.contenders.running import OURS, contender

# By command and count, each row's variables and target.
ROWS = {
    ("single", 1000): {
        "Enqueue one job a commit, untagged": ({"UNTAGGED": "1"}, 1),
        "Enqueue one job a commit, four tags": ({}, 0.8),
    },
    # No peer encrypts, and in lists the difference shows.
    ("bulk", 10_000): {
        "Enqueue lists, four tags, unencrypted": ({"CLEAR": "1"}, 1.3),
        "Enqueue lists, four tags, encrypted": ({}, None),
    },
}
PEER = "Procrastinate"


def run(bench):
    with contender(bench, OURS) as ours, contender(bench, PEER) as peer:
        for command, rows in ROWS.items():
            queues = {work: replace(ours, variables=given) for work, (given, _) in rows.items()}
            queues[PEER] = peer
            measures = {name: partial(queue.measure, *command) for name, queue in queues.items()}
            rates = bench.interleave(measures, rounds=5)
            for work, (_, target) in rows.items():
                bench.report(work, rates[work], "jobs/s", PEER, rates[PEER], target=target)
