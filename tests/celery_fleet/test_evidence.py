"""Fingerprints, logs, progress and parents of Celery tasks, on real workers."""

from uuid import uuid4

import pytest

from jobs import JobQuery, monitor, operations
from jobs.integrations.celery.messages import PARENT_HEADER, copy_message
from jobs.testing import drain
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import job_of, output_of, start_worker, wait_for_history
from tests.handlers import evidence
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def logs(id):
    found = monitor.get_sensitive_data(id).logs
    return [[line.partition(" ")[2] for line in log.text.splitlines()] for log in found]


def test_a_failure_has_its_line_its_log_and_can_regress(fleet):
    calls = [("a", "card"), ("b", "card"), ("c", "address")]
    results = [tasks.narrate.delay(*call) for call in calls]
    first, alike, other = (job_of(result, "dead_lettered") for result in results)
    wait_for_history(first, *[("failed", "KeyError")] * 2)

    assert first.fingerprint == alike.fingerprint != other.fingerprint
    assert {each.fingerprint for each in monitor.list_attempts(first.id)} == {first.fingerprint}
    failure = monitor.get_failure(first.fingerprint)
    assert (failure.location, failure.dead_letters) == ("tests.celery_fleet.tasks:narrate", 2)
    for error in monitor.get_sensitive_data(first.id).errors:
        assert [frame.source for frame in error.frames] == ['return {}["card"]']
    assert logs(first.id) == [["WARNING shop: Reading a"]] * 2
    assert first.progress == (1, 2)

    operations.resolve_failure(first.fingerprint)
    operations.requeue([first.id])
    wait_for(lambda: monitor.get_failure(first.fingerprint).status == "regressed", "a regression")


def test_a_running_task_shows_its_progress_and_with_all_its_log(broker, processes):
    # With this lease, only the news itself brings the renewal forward by much.
    settings = {"CAPTURE_LOGS": "all", "CELERY_LEASE": 60}
    start_worker(processes, "narrated", pool="threads", settings=settings)
    names = [uuid4().hex, uuid4().hex]
    results = [tasks.narrate.apply_async([name], queue="narrated") for name in names]
    for name, result in zip(names, results, strict=True):
        id = job_of(result, "running").id
        assert wait_for(lambda id=id: logs(id), "the log") == [[f"WARNING shop: Reading {name}"]]
        assert monitor.get_job(id).progress == (1, 2)
    for name, result in zip(names, results, strict=True):
        tasks.board().set(f"open:{name}", 1)
        job = job_of(result, "succeeded")
        assert job.progress == (2, 2)
        assert logs(job.id) == [[f"WARNING shop: Reading {name}", "WARNING shop: Done"]]


def test_parents_across_engines(fleet):
    spawner = job_of(tasks.spawn.delay(), "succeeded")
    assert spawner.parent_id is None
    assert job_of(output_of(spawner), "succeeded").parent_id == spawner.id

    spawner = job_of(tasks.spawn_job.delay(), "succeeded")
    assert monitor.get_job(output_of(spawner)).parent_id == spawner.id

    sent = []
    evidence.STEPS[:] = [lambda _: sent.append(tasks.flaky.delay(1))]
    ours = evidence.call.enqueue()
    drain()
    retried = job_of(sent[0], "succeeded")
    assert [job.id for job in monitor.list_jobs(JobQuery(parent_id=ours))] == [retried.id]


@pytest.mark.parametrize("given", ["7", True, -1, 2**63, [7]])
def test_a_parent_header_that_is_no_job_id_is_ignored(given):
    headers = {"id": "a", "task": "add", PARENT_HEADER: given}
    assert copy_message(tasks.app, headers, ([], {}, {}), {}, "json").parent_id is None
