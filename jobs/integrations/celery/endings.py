"""How a run ended, as the fields of its ``Ended`` report."""

import sys
from datetime import timedelta
from typing import Any, cast

from celery import exceptions, states
from celery.utils.saferepr import saferepr

from jobs.codec.encoding import encode_error, encode_exception, encode_log, error_type_of
from jobs.codec.fingerprints import naming_error, origin_of
from jobs.core.fields import MAX_ERROR_TYPE_LENGTH
from jobs.core.lifecycle import WORKER_LOST
from jobs.core.states import Outcome
from jobs.errors import InvalidPayload
from jobs.integrations.celery.context import TaskContext, current_context
from jobs.integrations.celery.messages import MAX_REPR_LENGTH, encode_result, read_time
from jobs.integrations.celery.store.reports import Next

Fields = dict[str, Any]


def read_ending(task: Any, context: TaskContext, state: str | None, retval: Any) -> Fields:
    """From what ``task_postrun`` gives to the process that ran the task."""
    warnings = list(context.warnings)
    fields: Fields = {"outcome": Outcome.SUCCEEDED}
    # Ignore tells Celery to keep the state that the task has stored.
    is_ignored = state == states.IGNORED
    if is_ignored and context.stored_result and context.stored_result[0] in states.READY_STATES:
        state, retval = context.stored_result
    if context.ended_by_cancel or state == states.REVOKED:
        fields = {"outcome": Outcome.CANCELLED}
    elif state == states.SUCCESS:
        try:
            fields["output"] = encode_result(retval)
        except InvalidPayload as error:
            warnings.append(f"The output was not kept. {error}")
    elif state == states.IGNORED:
        warnings.append("The task was replaced, or raised Ignore, so it has no output.")
    elif is_ignored:
        fields = _stored_failure(task, retval)
    elif state == states.FAILURE and isinstance(retval, tuple(task.throws)):
        warnings.append(
            f"The task raised {error_type_of(cast(Exception, retval))}, which its throws expects."
        )
    elif state:
        fields = failure(task, retval)
    elif isinstance(escaping := sys.exception(), Exception):
        fields = failure(task, escaping)
    else:
        fields = {"outcome": None}
    log = encode_log(context._log, has_failed=fields["outcome"] is None or "error_type" in fields)
    return {**fields, "warnings": tuple(warnings), "progress": context._progress, "log": log}


def failure(task: Any, raised: Any) -> Fields:
    app, error = task.app, raised
    fields: Fields = {}
    if isinstance(error, exceptions.Retry):
        when = raised.when
        if isinstance(when, int | float):
            when = app.now() + timedelta(seconds=when)
        fields = {"next": Next.RETRY, "retry_at": read_time(app, when)}
        error = error.exc or error
    elif isinstance(error, exceptions.Reject):
        fields = {"next": Next.REDELIVER if raised.requeue else Next.NOTHING}
        error = raised.reason if isinstance(raised.reason, BaseException) else error
    return {**_error_fields(task, error), **fields}


def abandoned(comes_back: bool) -> Fields:
    """The worker stopped the run, and the broker may deliver its message again."""
    if comes_back:
        return {"outcome": Outcome.RELEASED, "next": Next.REDELIVER}
    error = encode_error(
        "A cold shutdown of the Celery worker stopped this run. "
        "Its message is acknowledged, so Celery will not send it again."
    )
    return {"outcome": Outcome.LOST, "error_type": WORKER_LOST, "error": error}


def note_and_store(
    store: Any, backend: Any, /, task_id: str, result: Any, state: str, *args: Any, **kwargs: Any
) -> Any:
    """Note what a task stores under its own id, by ``update_state`` or on the backend's class."""
    context = current_context()
    if context and context.delivery and context.delivery.message.ref.task_id == task_id:
        context.stored_result = state, result
    return store(backend, task_id, result, state, *args, **kwargs)


def _error_fields(task: Any, raised: BaseException) -> Fields:
    error = naming_error(raised, task.__module__)
    if isinstance(error, exceptions.WorkerLostError):
        outcome = Outcome.LOST
    elif isinstance(error, exceptions.SoftTimeLimitExceeded | exceptions.TimeLimitExceeded):
        outcome = Outcome.TIMED_OUT
    else:
        outcome = Outcome.FAILED
    return {
        "outcome": outcome,
        "error_type": error_type_of(error),
        "error": encode_exception(raised, task.__module__),
        # Where a time limit happens to strike says nothing about the way of failing.
        "origin": origin_of(error, task.__module__) if outcome is Outcome.FAILED else None,
    }


def _stored_failure(task: Any, meta: Any) -> Fields:
    """``meta`` is an exception, Celery's dict for one, or whatever else the task chose."""
    if isinstance(meta, BaseException):
        return _error_fields(task, meta)
    given = meta if isinstance(meta, dict) else {}
    name = f"{given.get('exc_module') or 'builtins'}.{given.get('exc_type') or ''}"
    # An error type is public, so it is never free text.
    if len(name) > MAX_ERROR_TYPE_LENGTH or not all(map(str.isidentifier, name.split("."))):
        name = error_type_of(exceptions.Ignore)
    message = f"The task stored the state FAILURE, with {saferepr(meta, MAX_REPR_LENGTH)}."
    error_type = name.removeprefix("builtins.")
    return {"outcome": Outcome.FAILED, "error_type": error_type, "error": encode_error(message)}
