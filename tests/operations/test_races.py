"""Actions beside each other, and beside other writers."""

from functools import partial
from threading import Event

import pytest
from django.db import connection, transaction

from jobs import JobQuery, monitor, operations
from jobs.models import AuditedJob, Job
from tests.support.rows import make_job
from tests.support.waiting import wait_for

DEAD = JobQuery(state="dead_lettered")


@pytest.mark.parametrize("by", ["id", "query"])
def test_the_same_requeue_three_times_at_once_moves_a_job_once(together, by):
    id = make_job("dead_lettered")
    requeue = partial(operations.requeue, [id] if by == "id" else DEAD)
    assert sorted(result.moved for result in together(requeue, requeue, requeue)) == [0, 0, 1]
    assert len(monitor.list_audit(job_id=id)) == 1


def test_several_confirm_and_advance_one_action(together, small_batches):
    ids = [make_job("dead_lettered") for _ in range(21)]
    bulk = operations.prepare_action("requeue", DEAD, actor="ann")

    def click():
        operations.confirm_action(bulk.id, actor="ann")
        return operations.advance_action(bulk.id, 60)

    assert {(r.status, r.moved, r.skipped) for r in together(click, click, click)} == {
        ("done", 21, 0)
    }
    assert [entry.moved for entry in monitor.list_audit()] == [21]
    assert sorted(AuditedJob.objects.values_list("job_id", flat=True)) == ids


def test_of_a_requeue_and_a_cancel_only_one_moves_each_job(together, small_batches):
    for _ in range(20):
        make_job("dead_lettered")
    both = [operations.prepare_action(a, DEAD, actor="ann") for a in ("requeue", "cancel")]
    for bulk in both:
        operations.confirm_action(bulk.id, actor="ann")

    requeued, cancelled = together(*(partial(operations.advance_action, b.id, 60) for b in both))

    assert requeued.moved == cancelled.skipped == Job.objects.filter(state="scheduled").count()
    assert cancelled.moved == requeued.skipped == Job.objects.filter(state="cancelled").count()


def test_two_pauses_at_once_write_one_entry(together):
    pause = partial(operations.pause_queue, "mail")
    assert sorted(together(pause, pause)) == [False, True]
    assert len(monitor.list_audit()) == 1


@pytest.mark.postgres
def test_maintenance_passes_over_a_locked_job_and_comes_back_to_it(together):
    held, *_ = [make_job("dead_lettered") for _ in range(3)]
    bulk = operations.prepare_action("requeue", DEAD, actor="ann")
    operations.confirm_action(bulk.id, actor="ann")
    locked, tried = Event(), Event()

    def hold():
        with transaction.atomic():
            Job.objects.select_for_update().get(id=held)
            locked.set()
            assert tried.wait(60)

    def advance():
        locked.wait(60)
        try:
            return [operations.advance_pending(0) for _ in range(2)]
        finally:
            tried.set()

    assert together(hold, advance)[1] == [True, True]
    assert operations.get_action(bulk.id).moved == 2
    assert operations.advance_action(bulk.id, 60).moved == 3


@pytest.mark.postgres
def test_a_job_that_is_being_claimed_is_asked_to_stop(together):
    id = make_job()
    locked = Event()

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks"
                " WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    def claim():
        with transaction.atomic():
            Job.objects.update(state="running", attempts=1)
            locked.set()
            wait_for(someone_waits)

    def cancel():
        locked.wait(60)
        return operations.cancel([id])

    assert together(claim, cancel)[1].moved == 1
    assert Job.objects.values_list("state", "cancel_requested").get() == ("running", True)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_whatever_makes_work_due_wakes_the_workers():
    dead = make_job("dead_lettered")
    later = make_job(due_at=monitor.now().replace(year=2999))
    operations.pause_queue("default")
    heard = []
    connection.connection.add_notify_handler(heard.append)
    try:
        connection.connection.execute("LISTEN backwave_jobs")
        operations.requeue([dead])
        operations.run_now([later])
        operations.resume_queue("default")
        operations.cancel([dead])
    finally:
        connection.close()
    assert len(heard) == 3
