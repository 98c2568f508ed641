"""Writing outcomes, and telling the log and the receivers of ``job_dead_lettered``."""

import logging
from collections.abc import Iterable, Sequence

from jobs import monitor
from jobs.query import JobState, Outcome
from jobs.signals import job_dead_lettered
from jobs.store.finish import AttemptResult, NewStates, find_written, finish_attempts

logger = logging.getLogger("jobs.worker")


def record(results: Sequence[AttemptResult]) -> list[int]:
    """Write the results, and return the ids of the jobs that became dead letters."""
    return report(results, finish_attempts(results))


def report(results: Sequence[AttemptResult], states: NewStates) -> list[int]:
    """The part of ``record`` that follows the write."""
    if refused := [result for result in results if result.key not in states]:
        states = states | find_written(refused)
    for result in results:
        _log(result, states.get(result.key))
    return [id for (id, _), state in states.items() if state is JobState.DEAD_LETTERED]


def announce_dead_letters(ids: Iterable[int]) -> None:
    for id in ids if job_dead_lettered.has_listeners() else ():
        if job := monitor.get_job(id):
            job_dead_lettered.send_robust(sender=type(job), job=job)


def _log(result: AttemptResult, state: JobState | None) -> None:
    # An exception's message and traceback are sensitive. Its class is not.
    if state is JobState.SUCCEEDED:
        level, news = logging.DEBUG, "succeeded"
    elif state:
        level = logging.WARNING if state is JobState.DEAD_LETTERED else logging.INFO
        cause = f" ({result.transition.error_type})" if result.transition.error_type else ""
        news = f"{result.transition.outcome}{cause}. The job is now {state}"
    elif result.transition.outcome is not Outcome.LOST:
        level, news = logging.WARNING, "the lease was lost, so nothing was written"
    else:
        return
    name = f" ({result.wire_name})" if result.wire_name else ""
    logger.log(level, "Job %s%s, attempt %s: %s.", result.job_id, name, result.attempt, news)
