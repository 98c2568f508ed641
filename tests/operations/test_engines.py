"""The hook for other engines. The tests of the Celery integration use it with a real broker."""

import pytest

from jobs import JobQuery, monitor, operations
from jobs.core.states import Engine
from jobs.operations import ActionRefused, ActionResult, engines, moving
from jobs.store import actions
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

DEAD = JobQuery(state="dead_lettered")


class Publisher:
    def __init__(self):
        self.errors, self.tried = {}, []

    def refusal(self, action, job):
        return "Its message was not kept." if job.wire_name == "unsendable" else None

    def apply(self, action, job, due_at):
        self.tried.append(job.id)
        actions.requeue({job.id: due_at})
        if job.id in self.errors:
            raise self.errors[job.id]


@pytest.fixture
def publisher(monkeypatch):
    monkeypatch.setitem(engines.registered, Engine.CELERY, Publisher())
    return engines.registered[Engine.CELERY]


def theirs(**columns):
    return make_job("dead_lettered", engine="celery", **columns)


def test_without_its_integration_a_job_is_refused_and_ours_still_move(monkeypatch):
    monkeypatch.delitem(engines.registered, Engine.CELERY, raising=False)
    id, _ = theirs(), make_job("dead_lettered")
    why = operations.refusal("requeue", monitor.get_job(id))
    assert "not loaded" in why
    assert operations.requeue(DEAD) == ActionResult(1, 1, {why: 1})
    assert monitor.get_job(id).state == "dead_lettered"


def test_a_failure_undoes_only_its_own_job(publisher, caplog):
    refused, broken, fine = theirs(), theirs(), theirs()
    theirs(wire_name="unsendable")
    publisher.errors = {refused: ActionRefused("No route."), broken: KeyError("s3cret")}

    result = operations.requeue(DEAD)

    assert result.problems == {
        "No route.": 1,
        "The Celery integration raised KeyError.": 1,
        "Its message was not kept.": 1,
    }
    assert [job.id for job in monitor.list_jobs(JobQuery(state="scheduled"))] == [fine]
    assert monitor.list_audit()[0].job_ids == [fine]
    assert "KeyError" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_broker_that_is_down_is_tried_once_a_batch(publisher, small_batches):
    ids = [theirs() for _ in range(5)]
    publisher.errors = dict.fromkeys(ids, engines.EngineUnavailable("The broker is down."))
    assert operations.requeue(DEAD) == ActionResult(0, 5, {"The broker is down.": 5})
    assert publisher.tried == ids[::2]
    assert monitor.count_jobs(DEAD) == 5


def test_a_slow_broker_shortens_the_batch_and_loses_no_job(publisher, monkeypatch):
    monkeypatch.setattr(moving, "ENGINE_SECONDS", -1)
    ids = [theirs() for _ in range(3)]
    bulk = operations.prepare_action("requeue", DEAD, actor="ann")
    operations.confirm_action(bulk.id, actor="ann")
    assert operations.advance_action(bulk.id, 0).moved == 1
    assert operations.advance_action(bulk.id, 60).moved == 3
    assert publisher.tried == ids


def test_a_queue_that_only_another_engine_serves_cannot_be_paused():
    theirs(queue="celery")
    with pytest.raises(ActionRefused, match="do not heed a pause"):
        operations.pause_queue("celery")
    make_job(queue="celery")
    assert operations.pause_refusal("celery") is None
