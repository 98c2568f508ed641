"""A job that comes back to the same state and attempt number has still changed."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobQuery, monitor, operations
from jobs.core.actions import Action, Seen
from jobs.models import BulkJob
from jobs.operations import bulk
from jobs.operations.actions import act_on_one
from jobs.operations.rules import CHANGED
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("state", "rivals", "action"),
    [
        ("cancelled", ["requeue", "cancel"], "requeue"),
        ("scheduled", ["cancel", "requeue"], "cancel"),
        ("scheduled", ["run_now"], "cancel"),
    ],
)
def test_a_round_trip_is_a_change(state, rivals, action):
    id = make_job(state, due_at=timezone.now() + timedelta(days=1))
    action, seen = Action(action), Seen.of(monitor.get_job(id))
    prepared = [
        operations.prepare_action(action, target, actor="ann")
        for target in ([id], JobQuery(state=state))
    ]
    for rival in rivals:
        assert getattr(operations, rival)([id]).moved
    job = monitor.get_job(id)
    assert (job.state, job.attempts) == seen[:2]

    assert act_on_one(action, id, seen, actor="ann", reason="").skipped == {id: CHANGED}
    assert bulk.prepare_seen(action, {id: seen}, actor="ann").left_out == {CHANGED: 1}
    for each in prepared:
        operations.confirm_action(each.id, actor="ann")
        assert operations.advance_action(each.id, 60).problems == {CHANGED: 1}
    assert monitor.get_job(id) == job


def test_jobs_that_were_recorded_without_a_time_still_move():
    make_job("dead_lettered")
    prepared = operations.prepare_action("requeue", JobQuery(queue="default"), actor="ann")
    BulkJob.objects.update(time=None)
    operations.confirm_action(prepared.id, actor="ann")
    assert operations.advance_action(prepared.id, 60).moved == 1
