"""Ending a task that obeys a cancel, in the way that Celery ends a revoked one.

Celery lets a ``BaseException`` such as ``Cancelled`` escape into its pool, and no signal can change
a task's outcome. So this wraps the function that Celery's tracer calls.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NoReturn

from celery import states
from celery.app import trace
from celery.exceptions import Ignore, TaskRevokedError

from jobs.client.context import call_until_cancelled
from jobs.errors import Cancelled, is_cancellation
from jobs.integrations.celery.context import TaskContext
from jobs.integrations.celery.recorder import recorder


class _NeverRetried(Cancelled, Ignore):
    """Celery's autoretry passes ``Ignore`` on, whatever ``autoretry_for`` lists."""


def guard_before_tracing(is_ours: Callable[[Any], bool]) -> None:
    """Guard each task for which Celery builds a tracer from now on, as it does for an eager run."""
    build_tracer = trace.build_tracer

    @wraps(build_tracer)
    def build(name: str, task: Any, *args: Any, **kwargs: Any) -> Any:
        if is_ours(task):
            guard(task)
        return build_tracer(name, task, *args, **kwargs)

    trace.build_tracer = build


def guard(task: Any) -> None:
    if vars(task).get("backwave_guarded"):
        return
    task.backwave_guarded = True
    if BaseException in getattr(task, "autoretry_for", ()):
        task._orig_run = _hidden_from_autoretry(task._orig_run)
    if trace.task_has_custom(task, "__call__"):
        type(task).__call__ = _guarded(task, type(task).__call__)
    else:
        task.run = _guarded(task, task.run)
    if trace.task_has_custom(task, "before_start"):
        task.before_start = _guarded(task, task.before_start)


def _guarded(task: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        context: TaskContext | None = getattr(task.request, "backwave_context", None)
        # A task that is called as a function is part of its caller, which the cancel must reach.
        if context is None or context.is_guarded:
            return function(*args, **kwargs)
        context.is_guarded = True
        try:
            return call_until_cancelled(partial(function, *args, **kwargs), context)
        except BaseException as error:
            if not is_cancellation(error):
                raise
        finally:
            context.is_guarded = False
        context.ended_by_cancel = True
        _end_as_revoked(task)

    return call


def _hidden_from_autoretry(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            if is_cancellation(error):
                raise _NeverRetried from None
            raise

    return call


def _end_as_revoked(task: Any) -> NoReturn:
    request, error = task.request, TaskRevokedError("cancelled")
    if request.is_eager:
        raise error
    store = task.store_errors_even_if_ignored or not request.ignore_result
    # Unlike mark_as_revoked, this also tells whoever waits for the later tasks of a chain.
    with recorder.suppress_errors():
        task.backend.mark_as_failure(
            request.id,
            error,
            request=request,
            store_result=store,
            call_errbacks=False,
            state=states.REVOKED,
        )
    # The worker acknowledges the message, and starts no callback.
    raise Ignore
