"""Running a task inside a worker."""

import inspect
from collections.abc import Awaitable
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

from django.utils import timezone

from jobs import JobContext, JobState
from jobs.client.job_type import exponential_backoff
from jobs.client.options import checked_timeout
from jobs.client.registry import Handler
from jobs.codec.encoding import decode
from jobs.codec.value_checks import check_output
from jobs.integrations.tasks.backend import Backend
from jobs.integrations.tasks.framework import TASK_CLASSES, base, signals, task_backends
from jobs.integrations.tasks.results import Status, as_json, cancel_error, task_error, update
from jobs.integrations.tasks.task import BaseTask, Task
from jobs.worker.messages import Finished

# The result that each running task was started with, which saves reading it again at its end.
_started: "WeakKeyDictionary[JobContext, base.TaskResult[Any]]" = WeakKeyDictionary()


def handler_of(found: object) -> Handler | None:
    if not isinstance(found, TASK_CLASSES):
        return None
    task = cast(BaseTask, found)
    return Handler(
        task.module_path,
        partial(_run, task.backend),
        takes_context=True,
        backoff=exponential_backoff,
        timeout=checked_timeout(task.timeout) if isinstance(task, Task) else None,
        isolated=isinstance(task, Task) and task.isolated,
        target=task.func,
        target_takes_context=task.takes_context,
        after_attempt=partial(_announce_end, task.backend),
    )


def _backend(alias: str) -> Backend:
    """The job does not record its alias: it is the task's own, or one that using() named."""
    backends = (task_backends[name] for name in (alias, *task_backends))
    return next((b for b in backends if isinstance(b, Backend)), None) or Backend(alias, {})


def _run(alias: str, context: JobContext, /, *args: Any, **kwargs: Any) -> Any:
    backend = _backend(alias)
    result = _started[context] = backend.load_result(context.job_id)
    task = result.task
    signals.task_started.send_robust(type(backend), task_result=result)
    context._begin_handler()
    if task.takes_context:
        args = (base.TaskContext(task_result=result), *args)
    if inspect.iscoroutinefunction(task.func):
        # The worker awaits it, so that a timeout can cancel it.
        return _awaited_output(task.acall(*args, **kwargs))
    return _output(task.call(*args, **kwargs))


async def _awaited_output(call: Awaitable[object]) -> object:
    return _output(await call)


def _output(returned: object) -> object:
    try:
        check_output(returned, only_size=True)
        return as_json(returned)
    except (TypeError, ValueError):
        # The worker stores it as a job's output, or refuses it with no retry: the work is done.
        return returned


def _announce_end(alias: str, context: JobContext, finished: Finished) -> None:
    """Send ``task_finished``, unless the task will run again."""
    state, error_type = finished.transition.state, finished.transition.error_type
    if state is JobState.SCHEDULED and not context._is_cancelled_by_operator:
        return
    backend = _backend(alias)
    result = _started.get(context) or backend.load_result(context.job_id)
    update(result, status=Status.FAILED, finished_at=timezone.now())
    if state is JobState.SUCCEEDED:
        output = finished.output and decode(finished.output)
        update(result, status=Status.SUCCESSFUL, _return_value=output)
    elif error_type and finished.error:
        error = decode(finished.error)
        result.errors.append(task_error(error_type, error["traceback"] or error["message"]))
    else:
        result.errors.append(cancel_error())
    signals.task_finished.send_robust(type(backend), task_result=result)
