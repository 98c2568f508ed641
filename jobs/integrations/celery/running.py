"""Reporting runs from a worker's signals.

The process that runs a task reports its start and its end. The worker's main process reports what
that process cannot: its death, a hard time limit, a revoke.
"""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import wraps
from importlib import import_module
from typing import Any
from weakref import WeakSet

from celery import Celery, exceptions, signals, states
from celery.worker import state as worker_state
from django import db

from jobs.client.context import current_job, running
from jobs.conf import config
from jobs.encoding import encode_error, encode_exception, error_type_of
from jobs.errors import InvalidPayload
from jobs.integrations.celery import cancelling, deliveries
from jobs.integrations.celery.context import Delivery, TaskContext
from jobs.integrations.celery.messages import CHORD_UNLOCK_TASK, encode_result, read_time
from jobs.integrations.celery.recorder import EXIT_SECONDS, recorder
from jobs.query import Outcome
from jobs.store.celery.reports import Discarded, Ended, Next, Started, TaskRun

_apps: list[Celery] = []
# A hard time limit is announced with nothing but the task's id.
_received: WeakSet[Any] = WeakSet()


def instrument(app: Celery) -> None:
    if not _apps:
        cancelling.guard_before_tracing(lambda task: task.app in _apps)
    _apps.append(app)
    for signal, receiver in (
        (signals.worker_init, _load_store),
        (signals.worker_init, _load_revoked_ids),
        (signals.worker_init, _guard_tasks),
        (signals.task_received, _on_received),
        (signals.task_prerun, _on_prerun),
        (signals.task_postrun, _on_postrun),
        (signals.task_failure, _on_failure),
        (signals.task_retry, _on_retry),
        (signals.task_revoked, _on_revoked),
        (signals.task_unknown, _on_unknown),
        (signals.worker_process_shutdown, _on_shutdown),
        (signals.worker_shutdown, _on_shutdown),
    ):
        signal.connect(receiver)


def _receiver(function: Callable[..., None]) -> Callable[..., None]:
    """Signals are global, so this passes on only those of an installed app."""

    @wraps(function)
    def receive(sender: Any, **kwargs: Any) -> None:
        if (
            getattr(sender, "app", None) in _apps
            and getattr(sender, "name", "") != CHORD_UNLOCK_TASK
        ):
            with recorder.suppress_errors():
                function(sender, **kwargs)

    return receive


@_receiver
def _load_store(worker: Any, **kwargs: Any) -> None:
    """Import the store before the pool forks, so that no child's first task waits for it."""
    import_module("jobs.store.celery.recording")
    import_module("jobs.worker.results")


@_receiver
def _load_revoked_ids(worker: Any, **kwargs: Any) -> None:
    """Load cancelled task ids at start-up: Celery's revoke reaches only running workers."""

    def load() -> None:
        with recorder.suppress_errors(), ExitStack() as stack:
            from jobs.store.celery.tasks import list_revoking

            stack.callback(db.connections.close_all)
            for task_id in reversed(list_revoking(worker_state.REVOKES_MAX)):
                worker_state.revoked.add(task_id)

    thread = threading.Thread(target=load, name="backwave-revoked", daemon=True)
    thread.start()
    thread.join(EXIT_SECONDS)


@_receiver
def _guard_tasks(worker: Any, **kwargs: Any) -> None:
    """Celery's consumer may have imported its tracer's builder before ``install`` replaced it."""
    for task in worker.app.tasks.values():
        cancelling.guard(task)


@_receiver
def _on_received(consumer: Any, request: Any, **kwargs: Any) -> None:
    deliveries.mark_received(request)
    _received.add(request)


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
        return
    context.delivery = delivery = deliveries.read_delivery(task, request)
    context.queue = delivery.message.queue
    request.backwave_exit.callback(recorder.end, delivery.run.token)
    report = Started(run=delivery.run, **_common_report_fields(delivery))
    recorder.begin(report, delivery.message.size, context, _max_start_wait(task))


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
    request.backwave_exit.close()
    if not context.delivery:
        return
    warnings = list(context.warnings)
    result_fields: dict[str, Any] = {"outcome": Outcome.SUCCEEDED}
    if context.ended_by_cancel:
        result_fields = {"outcome": Outcome.CANCELLED}
    elif state == states.SUCCESS:
        try:
            result_fields["output"] = encode_result(retval)
        except InvalidPayload as error:
            warnings.append(f"The output was not kept. {error}")
    elif state == states.IGNORED:
        warnings.append("The task was replaced, or raised Ignore, so it has no output.")
    elif state:
        result_fields = _failure_fields(task.app, retval)
    elif isinstance(escaping := sys.exception(), Exception):
        result_fields = _failure_fields(task.app, escaping)
    else:
        result_fields = {"outcome": None}
    _report_end(
        context.delivery, tags=context.runtime_tags, warnings=tuple(warnings), **result_fields
    )


def _failure_fields(app: Celery, raised: Any) -> dict[str, Any]:
    error = raised
    result_fields: dict[str, Any] = {}
    if isinstance(error, exceptions.Retry):
        when = raised.when
        if isinstance(when, int | float):
            when = app.now() + timedelta(seconds=when)
        result_fields = {"next": Next.RETRY, "retry_at": read_time(app, when)}
        error = error.exc or error
    elif isinstance(error, exceptions.Reject):
        result_fields = {"next": Next.REDELIVER if raised.requeue else Next.NOTHING}
        error = raised.reason if isinstance(raised.reason, BaseException) else error
    if isinstance(error, exceptions.WorkerLostError):
        outcome = Outcome.LOST
    elif isinstance(error, exceptions.SoftTimeLimitExceeded | exceptions.TimeLimitExceeded):
        outcome = Outcome.TIMED_OUT
    else:
        outcome = Outcome.FAILED
    details = {"error_type": error_type_of(error), "error": encode_exception(error)}
    return {"outcome": outcome, **details, **result_fields}


@_receiver
def _on_failure(task: Any, task_id: str, exception: BaseException, **kwargs: Any) -> None:
    # The task's own process reports its failures, and so also the Reject that is repeated here.
    if _is_running_here(task) or isinstance(exception, exceptions.Reject):
        return
    if delivery := _find_started(task, task_id):
        result_fields = _failure_fields(task.app, exception)
        timed_out = isinstance(exception, exceptions.TimeLimitExceeded)
        if timed_out and task.acks_late and not task.acks_on_timeout:
            result_fields["next"] = Next.REDELIVER
        _report_end(delivery, firsthand=False, **result_fields)


@_receiver
def _on_retry(task: Any, request: Any, reason: Any = None, **kwargs: Any) -> None:
    if _is_running_here(task) or not (delivery := _find_started(task, request.id)):
        return
    if reason:
        _report_end(delivery, firsthand=False, **_failure_fields(task.app, reason))
    else:
        # The worker gave the task back, at a cold shutdown or on losing its broker.
        _report_end(delivery, firsthand=False, outcome=Outcome.RELEASED, next=Next.REDELIVER)


@_receiver
def _on_revoked(task: Any, request: Any, terminated: bool, **kwargs: Any) -> None:
    if terminated and (delivery := _find_started(task, request.id)):
        _report_end(delivery, firsthand=False, outcome=Outcome.CANCELLED)
    else:
        delivery = deliveries.read_delivery(task, request)
        recorder.submit(Discarded(**_common_report_fields(delivery)), delivery.message.size)


@_receiver
def _on_unknown(consumer: Any, message: Any, name: str, **kwargs: Any) -> None:
    copy = deliveries.read_unregistered(consumer.app, message)
    worker, retries = deliveries.worker_name(consumer.hostname), message.headers.get("retries")
    report = Ended(
        key=copy.key,
        describe=copy.describe,
        run=TaskRun(deliveries.new_token(), worker, retries or 0, time.monotonic(), False),
        outcome=Outcome.FAILED,
        error_type=error_type_of(exceptions.NotRegistered),
        error=encode_error(f"The worker has no task named {name!r}."),
    )
    recorder.submit(report, copy.size)


def _on_shutdown(**kwargs: Any) -> None:
    # A pool's child leaves without running atexit.
    recorder.close()


def _is_running_here(task: Any) -> bool:
    return task.request.is_eager or hasattr(task.request, "backwave_context")


def _find_started(task: Any, task_id: str) -> Delivery | None:
    started = [request for request in _received if request.id == task_id and request.time_start]
    if not started:
        return None
    request = max(started, key=lambda request: request.time_start)
    return deliveries.read_delivery(task, request._context, request.time_start)


def _common_report_fields(delivery: Delivery) -> dict[str, Any]:
    message = delivery.message
    return {"key": message.key, "describe": message.describe, "declaration": delivery.declaration}


def _report_end(delivery: Delivery, **result_fields: Any) -> None:
    report = Ended(run=delivery.run, **_common_report_fields(delivery), **result_fields)
    size = delivery.message.size + len(report.output or "") + len(report.error or "")
    recorder.submit(report, size)
