"""Ending a task that obeys a cancel, in the way that Celery ends a revoked one.

Celery lets a ``BaseException`` such as ``Cancelled`` escape into its pool.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from celery import states
from celery.exceptions import Ignore, TaskRevokedError

from jobs.errors import Cancelled, Snooze, failures_in, is_cancellation, members
from jobs.integrations.celery import patches
from jobs.integrations.celery.context import TaskContext
from jobs.integrations.celery.recorder import recorder

NO_SNOOZE = "Celery cannot snooze a task. Call self.retry(countdown=…) instead."


class _NeverRetried(Cancelled, Ignore):
    """Celery's autoretry passes ``Ignore`` on, whatever ``autoretry_for`` lists."""


def guard(task: Any) -> None:
    if not vars(task).get("backwave_guarded"):
        task.backwave_guarded = True
        patches.wrap_task(task, partial(_call_guarded, task), _hide_from_autoretry)


def _call_guarded(task: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    context: TaskContext | None = getattr(task.request, "backwave_context", None)
    # A task that is called as a function is part of its caller, which the cancel must reach.
    if context is None or context.is_guarded:
        return function(*args, **kwargs)
    context.is_guarded = True
    context._begin_handler()
    try:
        result = function(*args, **kwargs)
        if not context._has_seen_cancel:
            return result
    except BaseException as error:
        if not (is_cancellation(error) or isinstance(error, Exception)) and any(
            isinstance(each, Snooze | Cancelled) for each in members(error)
        ):
            raise next(iter(failures_in(error)), RuntimeError(NO_SNOOZE)) from error
        if not is_cancellation(error):
            raise
    finally:
        context.is_guarded = False
    context.ended_by_cancel = True
    _end_as_revoked(task)


def _hide_from_autoretry(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except BaseException as error:
        if is_cancellation(error):
            raise _NeverRetried from None
        raise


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
