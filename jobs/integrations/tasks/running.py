"""Running a task inside a worker."""

from functools import partial
from typing import Any

from django.utils import timezone

from jobs import JobContext
from jobs.client.context import call_until_cancelled
from jobs.client.job_type import exponential_backoff
from jobs.client.registry import Handler
from jobs.encoding import encode_output, error_type_of
from jobs.errors import is_cancellation
from jobs.integrations.tasks.backend import Backend
from jobs.integrations.tasks.framework import base, signals, task_backends
from jobs.integrations.tasks.results import Status, as_json, cancel_error, task_error, update
from jobs.tracebacks import describe_exception, original_exception
from jobs.value_checks import check_output
from jobs.worker.forking import call_without_forking_back


def handler_of(task: object) -> Handler | None:
    if not isinstance(task, base.Task):
        return None
    return Handler(
        task.module_path,
        partial(_run, task.backend),
        takes_context=True,
        backoff=exponential_backoff,
        timeout=None,
        target=task.func,
        target_takes_context=task.takes_context,
    )


def _backend(alias: str) -> Backend:
    """The job does not record its alias: it is the task's own, or one that using() named."""
    backends = (task_backends[name] for name in (alias, *task_backends))
    return next((b for b in backends if isinstance(b, Backend)), None) or Backend(alias, {})


def _run(alias: str, context: JobContext, /, *args: Any, **kwargs: Any) -> Any:
    backend = _backend(alias)
    result = backend.get_result(str(context.job_id))
    task = result.task
    signals.task_started.send_robust(type(backend), task_result=result)
    if task.takes_context:
        args = (base.TaskContext(task_result=result), *args)
    call = partial(call_without_forking_back, partial(task.call, *args, **kwargs))
    failure = output = None
    try:
        returned = call_until_cancelled(call, context)
        check_output(returned, only_size=True)
        output = as_json(returned)
        # The worker would refuse output past a limit, after the receivers had heard of a success.
        encode_output(output)
    except BaseException as error:
        failure, output = original_exception(error), None
        result.errors.append(_error_of(failure))
    status = Status.SUCCESSFUL if failure is None else Status.FAILED
    update(result, status=status, finished_at=timezone.now(), _return_value=output)
    # Outside the except block, or the framework's own receiver would log the error's text.
    signals.task_finished.send_robust(type(backend), task_result=result)
    if failure is not None:
        raise failure
    # A receiver's look at the flag must not turn the task's success into a cancel.
    context._has_seen_cancel = False
    return output


def _error_of(failure: BaseException) -> base.TaskError:
    if is_cancellation(failure):
        return cancel_error()
    return task_error(error_type_of(failure), describe_exception(failure)[1])
