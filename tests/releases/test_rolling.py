"""The latest release's processes keep working on today's schema, beside today's."""

import sys
from collections import Counter
from pathlib import Path

import pytest

from jobs import JobQuery, monitor
from jobs.models import KeySecret
from tests.support.processes import ROOT
from tests.support.released import released_checkout
from tests.support.waiting import wait_for


def counts(facets):
    return {facet.value: facet.count for facet in facets}


@pytest.mark.slow
def test_old_and_new_processes_share_their_jobs(processes, tmp_path):
    KeySecret.objects.all().delete()  # As in an upgraded database.
    checkouts = {"old": released_checkout(tmp_path), "new": ROOT}

    def run(code, *arguments):
        command = [sys.executable, "-P", Path(__file__).with_name("project.py"), *arguments]
        return processes.start(command, PYTHONPATH=str(checkouts[code]))

    workers = [run(c, "backwave_worker", "--skip-checks", f"--queues={c},both") for c in checkouts]
    for code in checkouts:
        assert run(code, "enqueue", code).wait() == 0
    finished = {"succeeded": 15, "dead_lettered": 6}
    wait_for(lambda: counts(monitor.get_field_facet("state")) == finished, "all jobs to finish")

    assert counts(monitor.get_tag_facet("enqueued-by")) == {"old": 12, "new": 9}
    assert counts(monitor.get_tag_facet("ran")) == {"yes": 15}
    assert Counter(job.attempts for job in monitor.list_jobs()) == {1: 9, 2: 12}
    assert monitor.get_timings().jobs == 21
    assert [failure.dead_letters for failure in monitor.list_failures()] == [6]
    for queue, checkout in checkouts.items():
        ran = monitor.list_jobs(JobQuery(queue=queue, state="succeeded"))
        outputs = {monitor.get_sensitive_data(job.id).output for job in ran}
        assert outputs == {str(checkout / "jobs" / "__init__.py")}
    for worker in workers:
        worker.terminate()
        assert worker.wait() == 0
        assert "Could not" not in worker.output
