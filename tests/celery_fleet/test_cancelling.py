"""Tasks that end themselves as cancelled."""

from uuid import uuid4

import pytest
from celery import chord
from celery.exceptions import TaskRevokedError

from jobs import monitor, operations
from jobs.integrations.celery import flush
from jobs.models import CeleryTask
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import history, job_of, start_worker, tag_texts
from tests.celery_fleet.tasks import add, other_quitters, quits
from tests.support.waiting import wait_for

UNASKED = [(quits, way) for way in ("raise", "group", "call")]
UNASKED += [(task, "raise") for task in other_quitters]


@pytest.mark.parametrize("pool", ["prefork", pytest.param("threads", marks=pytest.mark.release)])
def test_a_task_ends_as_cancelled_and_nothing_follows(broker, processes, pool):
    queue = uuid4().hex
    start_worker(processes, queue, pool=pool, concurrency=1)
    workers = set()

    for task, way in [*UNASKED, (quits, "check"), (quits, "return")]:
        first = task.s(way).set(queue=queue)
        first.link_error(tasks.count.si(queue).set(queue=queue))
        last = (first | add.si(1, 1).set(queue=queue)).delay()
        if (task, way) not in UNASKED:
            operations.cancel([job_of(last.parent, "running").id])

        job = job_of(last.parent, "cancelled")
        assert (job.error_type, history(job)) == (None, [("cancelled", None)]), (task, way)
        assert tag_texts(job) == {f"where={task.name} on {queue}"}
        assert (last.parent.state, last.state) == ("REVOKED", "REVOKED")
        with pytest.raises(TaskRevokedError):
            last.get(timeout=60)
        workers.add(monitor.list_attempts(job.id)[0].worker)

    # The queue is served in order, so a retry, a callback or an errback would have come first.
    job = job_of(add.apply_async([1, 2], queue=queue), "succeeded")
    assert workers == {monitor.list_attempts(job.id)[0].worker}, "the pool's process lives on"
    assert monitor.count_jobs() == len(UNASKED) + 3
    assert not CeleryTask.objects.filter(revoking=True).exists()
    board = tasks.board()
    wait_for(lambda: not any(queue.encode() in m for m in board.hvals("unacked")), "the acks")
    assert board.llen(queue) == 0


def test_a_chord_does_not_wait_for_a_cancelled_member(fleet):
    cancelled, other = (uuid4().hex for _ in range(2))
    first = quits.si("raise").set(task_id=cancelled) | add.si(1, 1)

    result = chord([first, add.si(1, 2).set(task_id=other)])(tasks.total.s())

    wait_for(result.ready, "the chord's result")
    assert result.failed()
    job_of(cancelled, "cancelled")
    job_of(other, "succeeded")


@pytest.mark.parametrize(("task", "way"), UNASKED)
def test_an_eager_task_is_revoked_and_its_chain_stops(broker, task, way):
    name = uuid4().hex

    with pytest.raises(TaskRevokedError):
        (task.s(way) | tasks.count.si(name)).apply().get()

    assert not tasks.board().exists(f"runs:{name}")
    assert flush(60)
    assert monitor.count_jobs() == 0
