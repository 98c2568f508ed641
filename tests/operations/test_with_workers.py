"""Actions, and then the jobs that they moved, run for real."""

import signal

import pytest

from jobs import JobQuery, monitor, operations
from jobs.models import AuditedJob, Bulk, Job
from jobs.testing import drain
from tests.handlers.worker import NOTES, echo, gated, permanent
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

DEAD = JobQuery(state="dead_lettered")


def many_dead_letters(count):
    model = Job.objects.filter(id=make_job("dead_lettered", wire_name="w.echo")).values().get()
    Job.objects.bulk_create(Job(**model | {"id": None}) for _ in range(count - 1))


def test_a_corrupt_payload_does_not_hold_back_the_others():
    healthy = [make_job("dead_lettered", wire_name="w.echo") for _ in range(4)]
    corrupt = make_job("dead_lettered", wire_name="w.echo", _payload="fernet:damaged")

    assert operations.requeue(DEAD).moved == 5
    drain()

    assert {monitor.get_job(id).state for id in healthy} == {"succeeded"}
    assert monitor.get_job(corrupt).error_type == "jobs.UndecryptableData"


def test_one_click_sent_three_times_makes_one_new_run():
    id = permanent.enqueue()
    drain()
    for _ in range(3):
        operations.requeue([id], attempts={id: 1})
        drain()
    assert [attempt.outcome for attempt in monitor.list_attempts(id)] == ["failed", "failed"]


@pytest.mark.slow
def test_a_worker_heeds_a_pause_a_resume_and_a_cancellation(processes, tmp_path):
    operations.pause_queue("default")
    id = gated.enqueue("never", heed=True)
    witness = echo.using(queue="other").enqueue()
    processes.manage("backwave_worker", "--skip-checks", "--lease", 6, **{NOTES: str(tmp_path)})
    wait_for(lambda: monitor.get_job(witness).state == "succeeded")
    assert monitor.get_job(id).attempts == 0

    operations.resume_queue("default")
    wait_for(lambda: monitor.get_job(id).state == "running")
    assert operations.cancel([id]).moved == 1

    wait_for(lambda: monitor.get_job(id).state == "cancelled")
    assert [attempt.outcome for attempt in monitor.list_attempts(id)] == ["cancelled"]


@pytest.mark.slow
def test_a_worker_finishes_the_action_of_a_killed_process(processes):
    many_dead_letters(5000)
    command = processes.manage("backwave_jobs", "requeue", "--everything", "--yes")
    wait_for(Bulk.objects.filter(moved__gt=0).exists)
    command.send_signal(signal.SIGKILL)
    command.wait()

    processes.manage("backwave_worker", "--skip-checks", "--maintenance-only")

    wait_for(lambda: not operations.list_unfinished_actions())
    [entry] = monitor.list_audit()
    assert (entry.moved, entry.skipped, AuditedJob.objects.count()) == (5000, 0, 5000)
    assert monitor.count_jobs(DEAD) == 0


@pytest.mark.slow
def test_two_workers_enqueues_and_a_bulk_requeue_at_once(processes, together):
    many_dead_letters(1200)
    workers = [
        processes.manage("backwave_worker", "--skip-checks", "--concurrency", 50) for _ in range(2)
    ]
    wait_for(lambda: len(monitor.list_workers()) == 2)

    result, _ = together(
        lambda: operations.requeue(DEAD), lambda: [echo.enqueue() for _ in range(500)]
    )

    assert (result.moved, result.skipped) == (1200, 0)
    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) == 1700)
    assert Job.objects.filter(attempts=2).count() == 1200
    assert not any("locked" in worker.output for worker in workers)
