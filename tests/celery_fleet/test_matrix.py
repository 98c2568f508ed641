"""What depends on the broker, the pool and Celery's version.

Redis with prefork runs everywhere. ``make celery-matrix`` adds the other combinations.
"""

import re
import signal
from uuid import uuid4

import pytest
from celery import chord

from jobs import JobTags, monitor, operations
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import (
    IS_MATRIX,
    KILLS_GREENLETS,
    history,
    job_of,
    output_of,
    start_worker,
    tag_texts,
    wait_for_history,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

TENANT = JobTags.EMPTY.with_tag("tenant", "42")
SUCCEEDED, FAILED = ("succeeded", None), ("failed", "KeyError")


def queue_named(name):
    return next(queue for queue in monitor.list_queues() if queue.name == name)


def workers_of(queue):
    return [worker for worker in monitor.list_workers(engine="celery") if queue in worker.queues]


@pytest.mark.parametrize("pool", ["prefork", "threads", "gevent"] if IS_MATRIX else ["prefork"])
@pytest.mark.parametrize("transport", ["redis", "rabbitmq"] if IS_MATRIX else ["redis"])
def test_the_life_of_a_worker(request, broker, processes, transport, pool):
    if transport == "rabbitmq":
        request.getfixturevalue("on_rabbitmq")
    queue = uuid4().hex
    worker = start_worker(processes, queue, pool=pool)

    def send(task, *args):
        return task.apply_async(args, queue=queue, tags=TENANT)

    flaky, fragile = send(tasks.flaky, 1, 0.1), send(tasks.fragile, 5)
    ignored, quitter = send(tasks.store_and_ignore, "FAILURE"), send(tasks.quits, "raise")
    header = [tasks.add.s(n, 1).set(queue=queue) for n in range(2)]
    body = chord(header, tasks.total.s().set(queue=queue)).apply_async(tags=TENANT)

    wait_for_history(job_of(flaky, "succeeded"), ("failed", "ConnectionError"), SUCCEEDED)
    assert tag_texts(job_of(flaky, "succeeded")) == {"tenant=42", "try=0", "try=1"}
    job_of(ignored, "dead_lettered"), job_of(quitter, "cancelled")
    summed = job_of(body, "succeeded")
    assert (output_of(summed), tag_texts(summed)) == (3, {"tenant=42"})
    dead = job_of(fragile, "dead_lettered")
    tasks.board().set("mended", 1)
    assert operations.requeue([dead.id]).moved == 1
    wait_for_history(dead, FAILED, FAILED, SUCCEEDED)
    asked = send(tasks.hold, "never")
    operations.cancel([job_of(asked, "running").id])
    job_of(asked, "cancelled")
    if pool == "prefork":
        [(outcome, _)] = history(job_of(send(tasks.die, queue), "dead_lettered"))
        assert outcome == "lost"

    early, late = send(tasks.hold, queue), send(tasks.hold_late, queue)
    running = sorted(job_of(result, "running").id for result in (early, late))
    [shown] = wait_for(lambda: workers_of(queue), "the heartbeat")
    assert (shown.queues, shown.concurrency, shown.running) == ([queue], 2, running)
    assert (queue_named(queue).celery_workers, queue_named(queue).workers) == (1, 0)

    if pool == "gevent" and KILLS_GREENLETS:
        # With two tasks, what a cold shutdown does is left to chance. `matrix_only` sends one.
        tasks.board().set(f"open:{queue}", 1)
        return
    worker.send_signal(signal.SIGQUIT)
    if pool == "threads":
        # Threads cannot be stopped, so the worker exits only when they have finished.
        wait_for(lambda: re.search("Cold shutdown|Hitting Ctrl", worker.output), "the shutdown")
        tasks.board().set(f"open:{queue}", 1)
    worker.wait(60)

    assert workers_of(queue) == []
    if pool == "threads":
        assert history(job_of(early, "succeeded")) == [SUCCEEDED]
        return
    assert history(job_of(early, "dead_lettered")) == [("lost", "jobs.WorkerLost")]
    assert history(job_of(late, "scheduled")) == [("released", None)]
    assert queue_named(queue).celery_unserved
    if IS_MATRIX:
        tasks.board().set(f"open:{queue}", 1)
        start_worker(processes, queue, pool=pool)
        assert history(job_of(late, "succeeded")) == [("released", None), SUCCEEDED]
