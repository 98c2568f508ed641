"""Writing outcomes, and telling the log and the receivers of ``job_dead_lettered``."""

import logging
from collections.abc import Iterable, Sequence

from jobs import monitor
from jobs.query import JobState, Outcome
from jobs.signals import job_dead_lettered
from jobs.store.finish import Ending, Written, find_written, finish_attempts

logger = logging.getLogger("jobs.worker")


def record(endings: Sequence[Ending]) -> list[int]:
    """Write the endings, and return the ids of the jobs that became dead letters."""
    return report(endings, finish_attempts(endings))


def report(endings: Sequence[Ending], states: Written) -> list[int]:
    """The part of ``record`` that follows the write."""
    if refused := [ending for ending in endings if ending.key not in states]:
        states = states | find_written(refused)
    for ending in endings:
        _log(ending, states.get(ending.key))
    return [id for (id, _), state in states.items() if state is JobState.DEAD_LETTERED]


def announce_dead_letters(ids: Iterable[int]) -> None:
    for id in ids if job_dead_lettered.has_listeners() else ():
        if job := monitor.get_job(id):
            job_dead_lettered.send_robust(sender=type(job), job=job)


def _log(ending: Ending, state: JobState | None) -> None:
    # An exception's message and traceback are sensitive. Its class is not.
    if state is JobState.SUCCEEDED:
        level, news = logging.DEBUG, "succeeded"
    elif state:
        level = logging.WARNING if state is JobState.DEAD_LETTERED else logging.INFO
        cause = f" ({ending.error_type})" if ending.error_type else ""
        news = f"{ending.outcome}{cause}. The job is now {state}"
    elif ending.outcome is not Outcome.LOST:
        level, news = logging.WARNING, "the lease was lost, so nothing was written"
    else:
        return
    name = f" ({ending.wire_name})" if ending.wire_name else ""
    logger.log(level, "Job %s%s, attempt %s: %s.", ending.job_id, name, ending.attempt, news)
