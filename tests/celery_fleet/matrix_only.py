"""Tests that need RabbitMQ, gevent or django-celery-beat, for ``make celery-matrix`` alone."""

import signal
import sys
from uuid import uuid4

import celery
import pytest
from kombu import Exchange, Queue

from jobs import monitor, operations
from jobs.integrations.celery import actions
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import (
    KILLS_GREENLETS,
    SKIP_CHECKS,
    history,
    job_of,
    start_worker,
    tag_texts,
    wait_until_ready,
)
from tests.support.waiting import wait_for

PUBLISHER = """
import django

from tests.celery_fleet import tasks, worker

django.setup()
tasks.fragile.apply_async([1], countdown=2, task_id="soon")
tasks.add.apply_async([1, 2], countdown=3600, task_id="late")
"""
REQUEUE = """
import sys
import django

from jobs import operations
from tests.celery_fleet import worker

django.setup()
assert operations.requeue([int(id) for id in sys.argv[1:]]).moved == 2
"""


def test_a_queue_with_arguments_that_the_call_gave(on_rabbitmq, monkeypatch):
    name = uuid4().hex
    queue = Queue(name, Exchange(name), name, queue_arguments={"x-max-priority": 5})
    job = job_of(tasks.add.apply_async([1, 2], queue=queue), "scheduled")

    def requeue():
        assert operations.cancel([job.id]).moved == 1
        return operations.requeue([job.id])

    with on_rabbitmq.connection_for_write() as connection:
        bound = queue.bind(connection.default_channel)
        assert requeue().problems == {}
        assert bound.delete() == 2
        assert requeue().problems == {}
        # It was made again with its arguments, or this would be refused.
        assert bound.queue_declare().message_count == 1

        bound.delete()
        full = {"x-max-length": 0, "x-overflow": "reject-publish"}
        Queue(name, queue_arguments=full).bind(connection.default_channel).declare()
        assert requeue().problems == {actions.BROKER_REFUSED: 1}
        assert monitor.get_job(job.id).state == "cancelled"


def test_a_countdown_on_a_quorum_queue(on_rabbitmq, processes):
    def run(script, *arguments):
        process = processes.start([sys.executable, "-c", script, *arguments], **quorum)
        assert process.wait(60) == 0, process.output

    quorum = {"FLEET_QUORUM_QUEUE": "1"}
    # Before 5.5 Celery asks for a global prefetch, which a quorum queue refuses.
    has_quorum = celery.VERSION >= (5, 5)
    if has_quorum:
        wait_until_ready(start_worker(processes, "slow", **quorum))
    run(PUBLISHER)
    soon = job_of("soon", "dead_lettered" if has_quorum else "scheduled")
    late = job_of("late", "scheduled")
    assert (soon.queue, late.queue) == ("slow", "slow")
    tasks.board().set("mended", 1)
    operations.cancel([soon.id, late.id])

    run(REQUEUE, str(soon.id), str(late.id))

    if has_quorum:
        job_of("soon", "succeeded"), job_of("late", "succeeded")
        assert tasks.board().get("delivery").startswith(b"('to.slow'")
    else:
        with on_rabbitmq.connection_for_write() as connection:
            assert connection.default_channel.queue_declare("slow", passive=True).message_count == 4
    assert monitor.count_jobs() == 2


@pytest.mark.parametrize("task", [tasks.sleeps, tasks.sleeps_late], ids=["early", "late"])
@pytest.mark.parametrize("transport", ["redis", "rabbitmq"])
def test_a_cold_shutdown_under_gevent(request, broker, processes, transport, task):
    if transport == "rabbitmq":
        request.getfixturevalue("on_rabbitmq")
    queue = uuid4().hex
    worker = start_worker(processes, queue, pool="gevent")
    wait_for(lambda: "pidbox: Connected" in worker.output, "the worker")
    result = task.apply_async(queue=queue)
    job_of(result, "running")
    # Celery's signal handler deadlocks if it interrupts a greenlet that is opening a connection.
    wait_for(lambda: "Asleep." in worker.output, "the task")

    worker.send_signal(signal.SIGQUIT)
    worker.wait(60)

    comes_back = task.acks_late and not KILLS_GREENLETS
    if comes_back:
        assert history(job_of(result, "scheduled")) == [("released", None)]
    else:
        assert history(job_of(result, "dead_lettered")) == [("lost", "jobs.WorkerLost")]
    # Celery 5.3 sends an early acknowledgement only with its loop's next turn.
    if task.acks_late or KILLS_GREENLETS:
        with broker.connection_for_write() as connection:
            assert broker.amqp.queues[queue](connection).queue_declare().message_count == comes_back


def test_tags_on_an_entry_of_django_celery_beat(broker, processes):
    own = {"DJANGO_SETTINGS_MODULE": "tests.celery_fleet.beat_settings"}
    assert processes.manage("migrate", "django_celery_beat", **own).wait(120) == 0
    command = [sys.executable, "-m", "celery", "-A", "tests.celery_fleet.beat_app", "beat"]
    processes.start([*command, "--scheduler", "django"], **SKIP_CHECKS, **own)

    def published():
        return {job.queue: tag_texts(job) for job in monitor.list_jobs()}

    wait_for(lambda: len(published()) == 2, "both entries")
    assert published() == {name: {"math", "tenant=42"} for name in ("by-option", "by-signature")}
