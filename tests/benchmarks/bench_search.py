"""Searches against a bare loop that fetches and decrypts the same values, and rows with messages.

The memory is what Python allocates at its peak, in a further run.
"""

import sys
import tracemalloc
from functools import partial

from cryptography.fernet import Fernet

from jobs import JobQuery, monitor, operations
from jobs.conf import config
from tests.benchmarks.browsing import browser
from tests.benchmarks.harness import fetch, timed
from tests.support.processes import ROOT, environment

ERRORS = """SELECT attempt.id, error FROM backwave_attempt attempt
    JOIN backwave_job job ON job.id = job_id WHERE state = 'dead_lettered' AND error IS NOT NULL"""
PAYLOADS = "SELECT id, payload FROM backwave_job WHERE id > {} ORDER BY id LIMIT 5000"


def run(bench):
    decrypt = Fernet(config().encryption_keys[0]).decrypt

    def read(statement):
        for _, stored in (rows := fetch(statement)):
            decrypt(stored.removeprefix("fernet:"))
        return rows

    def read_payloads(last=0):
        while rows := read(PAYLOADS.format(last)):
            last = rows[-1][0]

    def compare(work, query, part, bare):
        search = partial(operations.search, "Example Street", query, within=[part])
        rivals = {"a bare loop": (lambda: timed(bare)[0], 0.5)}
        rounds = 3 if query else 1
        work = f"Search {monitor.count_jobs(query):,} {work}"
        bench.compare(work, "ms", lambda: timed(search)[0], rivals, rounds=rounds)

    with bench.database(bench.jobs):
        compare("dead letters", JobQuery(state="dead_lettered"), "error", partial(read, ERRORS))
        compare("payloads", None, "payload", read_payloads)
        for query in (JobQuery(queue="reports"), JobQuery(queue="bulk")):
            tracemalloc.start()
            jobs = operations.search("Example Street", query, within=["payload"]).scanned
            megabytes = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            bench.report(f"Memory of a search of {jobs:,} payloads", megabytes, "MB")

        command = [sys.executable, "-m", "tests.benchmarks.browsing", "view_job"]
        with (
            browser(command, env=environment(), cwd=ROOT) as viewer,
            browser([*command, "view_errors"], env=environment(), cwd=ROOT) as developer,
        ):
            pages = iter(range(bench.jobs, 0, -bench.jobs // 100))

            def get(client):
                return client.get(f"/ops/jobs/?state=dead_lettered&before={next(pages)}")

            rivals = {"without them": (partial(get, viewer), 0.5)}
            work = "A list of dead letters with their messages"
            bench.compare(work, "ms", partial(get, developer), rivals, rounds=15)
