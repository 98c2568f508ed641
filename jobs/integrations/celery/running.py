"""Reporting runs from a worker's signals.

The process that runs a task reports its start and its end. The worker's main process reports what
that process cannot: its death, a hard time limit, a revoke.
"""

import atexit
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from celery import exceptions, signals
from celery.concurrency import get_implementation, prefork, thread
from celery.worker import state as worker_state
from django import db
from kombu.utils.imports import symbol_by_name

from jobs.client import log_capture
from jobs.client.current import current_job, running
from jobs.codec.encoding import encode_error, error_type_of
from jobs.conf import config
from jobs.core.states import Outcome
from jobs.integrations.celery import cancelling, deliveries, eager, endings, patches, presence
from jobs.integrations.celery.context import Delivery, TaskContext, installed_apps
from jobs.integrations.celery.messages import CHORD_UNLOCK_TASK, new_token
from jobs.integrations.celery.recorder import EXIT_SECONDS, recorder
from jobs.integrations.celery.relay import relay
from jobs.integrations.celery.store.reports import Discarded, Ended, Next, Started, TaskRun

# Each request's consumer. A hard time limit is announced with nothing but the task's id.
_received: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_has_stoppable_pool = True


def connect_signals() -> None:
    for signal, receiver in (
        (signals.worker_init, _load_store),
        (signals.worker_init, _load_revoked_ids),
        (signals.worker_init, _prepare_tasks),
        (signals.worker_init, _prepare_pool),
        (signals.worker_ready, _on_ready),
        (signals.task_received, _on_received),
        (signals.task_prerun, _on_prerun),
        (signals.task_postrun, _on_postrun),
        (signals.task_failure, _on_failure),
        (signals.task_retry, _on_retry),
        (signals.task_revoked, _on_revoked),
        (signals.task_unknown, _on_unknown),
        (signals.worker_process_shutdown, _on_child_shutdown),
        (signals.worker_shutdown, _on_worker_shutdown),
    ):
        signal.connect(receiver)


def _receiver(function: Callable[..., None]) -> Callable[..., None]:
    """Signals are global, so this passes on only those of an installed app."""

    @wraps(function)
    def receive(sender: Any, **kwargs: Any) -> None:
        if (
            getattr(sender, "app", None) in installed_apps
            and getattr(sender, "name", "") != CHORD_UNLOCK_TASK
        ):
            with recorder.suppress_errors():
                function(sender, **kwargs)

    return receive


@_receiver
def _load_store(worker: Any, **kwargs: Any) -> None:
    """Import the store before the pool forks, so that no child's first task waits for it."""
    import_module("jobs.integrations.celery.store.recording")
    import_module("jobs.integrations.celery.store.workers")
    import_module("jobs.worker.announcing")


@_receiver
def _load_revoked_ids(worker: Any, **kwargs: Any) -> None:
    """Load cancelled task ids at start-up: Celery's revoke reaches only running workers."""

    def load() -> None:
        with recorder.suppress_errors(), ExitStack() as stack:
            from jobs.integrations.celery.store.tasks import list_revoking

            stack.callback(db.connections.close_all)
            for task_id in reversed(list_revoking(worker_state.REVOKES_MAX)):
                worker_state.revoked.add(task_id)

    loader = threading.Thread(target=load, name="backwave-revoked", daemon=True)
    loader.start()
    loader.join(EXIT_SECONDS)


@_receiver
def _prepare_tasks(worker: Any, **kwargs: Any) -> None:
    for task in worker.app.tasks.values():
        # Celery's consumer may have imported its tracer's builder before ``install`` replaced it.
        cancelling.guard(task)
        if not issubclass(usual := symbol_by_name(task.Request), _ReportsCancel):
            task.Request = type(usual.__name__, (_ReportsCancel, usual), {})


@_receiver
def _prepare_pool(worker: Any, **kwargs: Any) -> None:
    global _has_stoppable_pool
    pool = get_implementation(worker.pool_cls)
    _has_stoppable_pool = not issubclass(pool, thread.TaskPool)
    if issubclass(pool, prefork.TaskPool):
        relay.open()


@_receiver
def _on_ready(consumer: Any, **kwargs: Any) -> None:
    presence.announce(consumer.controller)
    # A cold shutdown sends no signal at its end.
    atexit.register(_on_worker_shutdown, consumer.controller)


@_receiver
def _on_received(consumer: Any, request: Any, **kwargs: Any) -> None:
    deliveries.mark_received(request)
    _received[request] = consumer


@_receiver
def _on_prerun(task: Any, /, **kwargs: Any) -> None:
    request = task.request
    if request.is_eager and current_job():
        return
    context = TaskContext((request.retries or 0) + 1, task.name)
    request.backwave_context, request.backwave_exit = context, ExitStack()
    request.backwave_exit.enter_context(running(context))
    if request.is_eager:
        context.queue = deliveries.usual_queue(task, request)
        context.eager_tags = eager.tags_of(task)
        return
    context.delivery = delivery = deliveries.read_delivery(task, request)
    context.queue = delivery.message.queue
    request.backwave_exit.callback(recorder.end, delivery.run.token)
    report = Started(run=delivery.run, **delivery.report_fields())
    recorder.begin(report, context)
    size = delivery.message.size
    context.await_record = partial(recorder.submit_and_wait, report, size, _max_start_wait(task))
    # The task may kill this process. So it starts only when its start, and all that was reported
    # before, is in the database or with the worker's main process.
    if recorder.has_pending() or _reruns_when_killed(task) or not relay.send(report, size):
        context.wait_for_record()
    patches.wrap_storing(task.backend.__class__, endings.note_and_store)
    log_capture.start(context)


def _reruns_when_killed(task: Any) -> bool:
    """Then another worker may report the next run at once, and attempts must stay in order."""
    return bool(task.reject_on_worker_lost or getattr(task, "retry_on_worker_lost", False))


def _max_start_wait(task: Any) -> float:
    """Seconds to wait for the start to be recorded: at most a quarter of any task time limit."""
    limits = (*(task.request.timelimit or ()), task.time_limit, task.soft_time_limit)
    shares = [limit / 4 for limit in limits if limit]
    return min([config().celery_max_delay.total_seconds(), *shares])


@_receiver
def _on_postrun(task: Any, /, retval: Any, state: str | None, **kwargs: Any) -> None:
    request = task.request
    if not hasattr(request, "backwave_context"):
        return
    context = request.backwave_context
    with request.backwave_exit:
        if context.delivery:
            context._captures_log = False
            ending = endings.read_ending(task, context, state, retval)
            if ending.get("next") == Next.REDELIVER:
                context.wait_for_record()
            context.await_record = None
            _report_end(context.delivery, tags=context.runtime_tags, **ending)


@_receiver
def _on_failure(task: Any, task_id: str, exception: BaseException, **kwargs: Any) -> None:
    # The task's own process reports its failures, and so also the Reject that is repeated here.
    if _is_running_here(task) or isinstance(exception, exceptions.Reject):
        return
    if delivery := _find_started(task, task_id):
        result_fields = endings.failure(task, exception)
        timed_out = isinstance(exception, exceptions.TimeLimitExceeded)
        if timed_out and task.acks_late and not getattr(task, "acks_on_timeout", True):
            result_fields["next"] = Next.REDELIVER
        _report_end(delivery, firsthand=False, **result_fields)


@_receiver
def _on_retry(task: Any, request: Any, reason: Any = None, **kwargs: Any) -> None:
    # Without a reason nothing is retried: the worker has abandoned the run.
    if reason and not _is_running_here(task) and (delivery := _find_started(task, request.id)):
        _report_end(delivery, firsthand=False, **endings.failure(task, reason))


class _ReportsCancel:
    """A worker cancels its runs at a cold shutdown, or on losing its broker. No signal says so."""

    def cancel(self: Any, pool: Any, *args: Any, **kwargs: Any) -> None:
        try:
            super().cancel(pool, *args, **kwargs)  # type: ignore[misc]
        finally:
            # Under gevent, Celery 5.7 stops the run and then fails to store its state.
            _on_abandoned(self.task, request=self, is_killed_greenlet=pool.is_green)


@_receiver
def _on_abandoned(task: Any, request: Any, is_killed_greenlet: bool = False) -> None:
    # A thread cannot be stopped. It finishes its task before the process exits, and reports that.
    if request.time_start and _has_stoppable_pool:
        delivery = deliveries.read_delivery(task, patches.context_of(request), request.time_start)
        # Celery takes a killed greenlet for a success, and acknowledges its message if it can.
        will_acknowledge = is_killed_greenlet and presence.has_broker(_received[request])
        comes_back = task.acks_late and not (request.acknowledged or will_acknowledge)
        _report_end(delivery, firsthand=False, **endings.abandoned(comes_back))


@_receiver
def _on_revoked(task: Any, request: Any, terminated: bool, **kwargs: Any) -> None:
    if terminated and (delivery := _find_started(task, request.id)):
        _report_end(delivery, firsthand=False, outcome=Outcome.CANCELLED)
    else:
        delivery = deliveries.read_delivery(task, request)
        recorder.submit(Discarded(**delivery.report_fields()), delivery.message.size)


@_receiver
def _on_unknown(consumer: Any, message: Any, name: str, **kwargs: Any) -> None:
    copy = deliveries.read_unregistered(consumer.app, message)
    worker, retries = deliveries.runner_name(consumer.hostname), message.headers.get("retries")
    report = Ended(
        **copy.report_fields(),
        run=TaskRun(new_token(), worker, retries or 0, time.monotonic(), False),
        outcome=Outcome.FAILED,
        error_type=error_type_of(exceptions.NotRegistered),
        error=encode_error(f"The worker has no task named {name!r}."),
    )
    recorder.submit(report, copy.size)


@_receiver
def _on_worker_shutdown(worker: Any, **kwargs: Any) -> None:
    atexit.unregister(_on_worker_shutdown)
    relay.drain()
    for request in tuple(worker_state.active_requests):
        _on_abandoned(request.task, request=request)
    presence.withdraw(worker)
    recorder.close()


def _on_child_shutdown(**kwargs: Any) -> None:
    # A pool's child leaves without running atexit.
    recorder.close()


def _is_running_here(task: Any) -> bool:
    return task.request.is_eager or hasattr(task.request, "backwave_context")


def _find_started(task: Any, task_id: str) -> Delivery | None:
    started = [request for request in _received if request.id == task_id and request.time_start]
    if not started:
        return None
    request = max(started, key=lambda request: request.time_start)
    return deliveries.read_delivery(task, patches.context_of(request), request.time_start)


def _report_end(delivery: Delivery, **result_fields: Any) -> None:
    report = Ended(run=delivery.run, **delivery.report_fields(), **result_fields)
    texts = report.output, report.error, report.log
    size = delivery.message.size + sum(len(text or "") for text in texts)
    if not relay.send(report, size):
        recorder.submit(report, size)
