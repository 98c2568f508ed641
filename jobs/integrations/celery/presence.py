"""Telling the Queues page that a Celery worker is alive, and which queues it serves."""

import os
from typing import Any

from celery.worker import state as worker_state

from jobs.core.fields import MAX_QUEUE_LENGTH
from jobs.integrations.celery import host_tests
from jobs.integrations.celery.deliveries import worker_name
from jobs.integrations.celery.messages import queue_name, storable_name
from jobs.integrations.celery.recorder import recorder
from jobs.integrations.celery.store.reports import Heartbeat


class _Presence:
    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self.has_exited = False

    def __call__(self) -> Heartbeat:
        worker, consumer = self.worker, self.worker.consumer
        # A worker that has lost its broker serves nothing.
        tasks = consumer.task_consumer
        queues = tasks.queues if tasks and has_broker(consumer) else ()
        return Heartbeat(
            name=worker_name(worker.hostname, os.getpid()),
            queues=sorted({storable_name(queue_name(q), MAX_QUEUE_LENGTH) for q in queues}),
            concurrency=getattr(worker, "max_concurrency", None) or worker.concurrency,
            # Each is an exit status, which may be 0.
            stopping=any(
                status is not None and status is not False
                for status in (worker_state.should_stop, worker_state.should_terminate)
            ),
            has_exited=self.has_exited,
        )


def has_broker(consumer: Any) -> bool:
    connection = consumer.connection
    return bool(connection and connection.connected)


def announce(worker: Any) -> None:
    # A heartbeat's connection would keep a test's database from being destroyed.
    if not host_tests.is_running():
        worker.backwave_presence = _Presence(worker)
        recorder.keep_alive(worker.backwave_presence)


def withdraw(worker: Any) -> None:
    if presence := getattr(worker, "backwave_presence", None):
        presence.has_exited = True
        recorder.keep_alive(presence)
