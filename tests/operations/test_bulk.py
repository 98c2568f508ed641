from datetime import timedelta

import pytest
from django.db.models import F

from jobs import JobQuery, monitor, operations
from jobs.models import Bulk, BulkJob, Job
from jobs.operations import ActionRefused, audit, preparing
from jobs.operations.rules import CHANGED, GONE
from tests.support.rows import make_job

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("small_batches")]

DEAD = JobQuery(state="dead_lettered")


def dead_letters(count, **columns):
    return [make_job("dead_lettered", **columns) for _ in range(count)]


def confirmed(target=DEAD, action="requeue", **options):
    prepared = operations.prepare_action(action, target, actor="ann")
    return operations.confirm_action(prepared.id, actor="ann", **options)


def test_only_the_recorded_jobs_move_and_only_after_the_confirmation():
    dead_letters(3)
    prepared = operations.prepare_action("requeue", DEAD, actor="ann")
    assert (prepared.status, prepared.total, prepared.query) == ("prepared", 3, DEAD)
    [fourth] = dead_letters(1)

    assert operations.advance_action(prepared.id, 5) == prepared
    assert not operations.advance_pending(5)
    assert monitor.count_jobs(DEAD) == 4
    assert monitor.list_audit() == operations.list_unfinished_actions() == []

    operations.confirm_action(prepared.id, actor="ann")
    done = operations.advance_action(prepared.id, 60)

    assert (done.status, done.moved, done.skipped) == ("done", 3, 0)
    assert [job.id for job in monitor.list_jobs(DEAD)] == [fourth]
    assert not BulkJob.objects.exists()


def test_a_job_that_changed_after_it_was_recorded_is_skipped():
    died_again, dismissed, pruned, same = dead_letters(4)
    bulk = confirmed()
    Job.objects.filter(id=died_again).update(attempts=2)
    operations.cancel([dismissed])
    Job.objects.filter(id=pruned).delete()

    done = operations.advance_action(bulk.id, 60)

    assert (done.moved, done.skipped, done.problems) == (1, 3, {CHANGED: 2, GONE: 1})
    assert [job.id for job in monitor.list_jobs(JobQuery(state="scheduled"))] == [same]


def test_ticked_jobs_that_cannot_move_are_left_out_of_the_number():
    ids = [*dead_letters(3), make_job("running")]
    bulk = confirmed(ids)
    assert (bulk.query, bulk.total, bulk.left_out) == (None, 3, {"The job has not finished.": 1})
    assert operations.advance_action(bulk.id, 60).skipped == 0
    assert [(entry.moved, entry.skipped) for entry in monitor.list_audit()] == [(3, 1)]


def test_only_the_first_confirmation_counts():
    dead_letters(1)
    first = confirmed(reason="fixed upstream")
    assert operations.confirm_action(first.id, actor="bob", reason="me too") == first
    done = operations.advance_action(first.id, 60)
    assert operations.confirm_action(first.id, actor="bob") == done
    assert [(e.actor, e.reason) for e in monitor.list_audit()] == [("ann", "fixed upstream")]


def test_an_action_on_nothing_is_done_at_once():
    assert confirmed().status == "done"
    assert monitor.list_audit() == []


def test_progress_shows_and_maintenance_finishes_what_a_closed_tab_left():
    dead_letters(7)
    bulk = confirmed()

    partial = operations.advance_action(bulk.id, 0)
    assert (partial.status, partial.moved, monitor.list_audit()[0].moved) == ("running", 2, 2)
    assert operations.list_unfinished_actions() == [partial] == [operations.get_action(bulk.id)]

    assert operations.advance_pending(0)
    assert not operations.advance_pending(60)
    assert (operations.get_action(bulk.id).moved, monitor.count_jobs(DEAD)) == (7, 0)
    assert operations.list_unfinished_actions() == []


def test_a_small_action_does_not_wait_behind_a_large_one():
    dead_letters(7, queue="large")
    dead_letters(1, queue="small")
    confirmed(JobQuery(queue="large"))
    small = confirmed(JobQuery(queue="small"))
    assert operations.advance_pending(0)
    assert operations.get_action(small.id).status == "done"


def test_a_batch_whose_audit_fails_moves_nothing(monkeypatch):
    dead_letters(3)
    bulk = confirmed()
    with monkeypatch.context() as patched:
        patched.setattr(audit, "_link", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            operations.advance_action(bulk.id, 60)
        with pytest.raises(ZeroDivisionError):
            operations.requeue([monitor.list_jobs()[0].id])
    assert monitor.count_jobs(DEAD) == 3
    assert operations.advance_action(bulk.id, 60).moved == 3


def test_a_spread_runs_on_across_batches():
    ids = dead_letters(6)
    operations.advance_action(confirmed(spread=timedelta(hours=6)).id, 60)
    due = [monitor.get_job(id).due_at for id in ids]
    assert [round((moment - due[0]) / timedelta(hours=1)) for moment in due] == list(range(6))


def test_only_a_requeue_can_be_spread():
    dead_letters(1)
    with pytest.raises(ActionRefused, match="Only a requeue"):
        confirmed(action="cancel", spread=timedelta(minutes=1))
    assert operations.list_unfinished_actions() == []


def test_maintenance_discards_only_stale_unconfirmed_actions():
    dead_letters(7)
    stale, running = operations.prepare_action("cancel", DEAD, actor="ann"), confirmed()
    Bulk.objects.update(created_at=F("created_at") - preparing.KEEP_UNCONFIRMED)
    fresh = operations.prepare_action("cancel", DEAD, actor="ann")

    # Part of it is gone after one round, and what remains must not be able to run.
    assert operations.advance_pending(0)
    assert operations.get_action(stale.id) is None
    with pytest.raises(ActionRefused, match="Start it again"):
        operations.confirm_action(stale.id, actor="ann")

    assert not operations.advance_pending(60)
    assert operations.get_action(running.id).moved == 7
    assert set(Bulk.objects.values_list("id", flat=True)) == {running.id, fresh.id}
    assert set(BulkJob.objects.values_list("bulk_id", flat=True)) == {fresh.id}


@pytest.mark.parametrize("id", [0, 999, 10**30])
def test_an_unknown_action(id):
    assert operations.get_action(id) is None
    with pytest.raises(ActionRefused):
        operations.advance_action(id, 1)
