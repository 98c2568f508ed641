"""Writing attempts' results, and telling the log."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from django.db import DataError, IntegrityError

from jobs.codec.encoding import encode_error, error_type_of
from jobs.core import lifecycle
from jobs.core.states import JobState, Outcome
from jobs.store.attempts import find_unwritten, finish_attempts
from jobs.store.results import AttemptResult, NewStates

logger = logging.getLogger("jobs.worker")

Written = tuple[list[int], list[AttemptResult]]
"""The ids of the jobs that became dead letters, and the results that wait for a locked row."""


def write_results(results: Sequence[AttemptResult]) -> Written:
    return review_write(results, finish_attempts(results))


def review_write(results: Sequence[AttemptResult], states: NewStates) -> Written:
    """Find out why the write left any result out, and log each."""
    waiting: list[AttemptResult] = []
    # Another worker's attempt that turned out not to be lost needs no explanation.
    missing = [r for r in results if r.ref not in states and not r.transition.lost_with_worker]
    if missing:
        written_earlier, locked = find_unwritten(missing)
        states = states | written_earlier
        waiting = [result for result in missing if result.ref in locked]
        for result in missing:
            is_lost = result.ref not in states and result.ref not in locked
            if is_lost and not result.transition.is_unstarted:
                _log(logging.WARNING, result, "the lease was lost, so nothing was written")
    shows_successes = logger.isEnabledFor(logging.DEBUG)
    for result in results:
        state = states.get(result.ref)
        if state and (shows_successes or state is not JobState.SUCCEEDED):
            _log_written(result, state)
    return [id for (id, _), state in states.items() if state is JobState.DEAD_LETTERED], waiting


def write_what_fits(result: AttemptResult) -> Written:
    """Write a result that the database may refuse: whole, else without tags, else as a failure."""
    with suppress(DataError, IntegrityError):
        return write_results([result])
    warning = "The database refused this attempt's runtime tags."
    with suppress(DataError, IntegrityError):
        return write_results([replace(result, tags=(), warnings=warning)])
    failure = lifecycle.failed(error_type_of(DataError), retry_in=None)
    error = encode_error("The database refused this attempt's outcome.")
    return write_results([AttemptResult(*result.ref, failure, error, wire_name=result.wire_name)])


def _log_written(result: AttemptResult, state: JobState) -> None:
    if state is JobState.SUCCEEDED:
        _log(logging.DEBUG, result, "succeeded")
        return
    # An exception's message and traceback are sensitive. Its class is not.
    outcome, error_type = result.transition.outcome, result.transition.error_type
    cause = f" ({error_type})" if error_type else ""
    level = logging.WARNING if state is JobState.DEAD_LETTERED else logging.INFO
    if outcome is Outcome.SNOOZED or result.transition.is_unstarted:
        level = logging.DEBUG
    _log(level, result, f"{outcome}{cause}. The job is now {state}")


def _log(level: int, result: AttemptResult, text: str) -> None:
    name = f" ({result.wire_name})" if result.wire_name else ""
    logger.log(level, "Job %s%s, attempt %s: %s.", result.job_id, name, result.attempt, text)
