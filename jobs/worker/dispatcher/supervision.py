"""When the dispatcher kills an executor that still runs jobs. Silence alone is never enough."""

from jobs.worker.dispatcher.assignment import Assignment
from jobs.worker.dispatcher.executor_handle import ExecutorHandle
from jobs.worker.options import Options


def silently_timed_out(executor: ExecutorHandle, now: float) -> Assignment | None:
    """An attempt that holds the GIL past its timeout, so that its executor cannot report it."""
    assignment = executor.sole_assignment
    overdue = assignment and executor.is_silent(now) and now >= assignment.timeout_at
    return assignment if overdue else None


def ignores_cancel(executor: ExecutorHandle, now: float, options: Options) -> bool:
    """An isolated attempt is still running ``--grace`` after it was told to stop."""
    assignments = executor.assignments.values() if executor.isolated else ()
    return any(now >= each.cancelled_at + options.grace for each in assignments)


def is_wedged(executor: ExecutorHandle, now: float, options: Options) -> bool:
    """A shared executor has been silent for long past a job's timeout.

    Which of its jobs holds the GIL cannot be told, so none is blamed. Each runs isolated next.
    """
    if executor.heard_at is None or not executor.is_silent(now) or not executor.assignments:
        return False
    timeouts = (each.timeout_at for each in executor.assignments.values())
    overdue_at = 0 if executor.has_stuck_thread else min(timeouts)
    return now > max(overdue_at, executor.heard_at) + max(options.lease, options.grace)
