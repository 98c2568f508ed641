"""Starting attempts and ending them."""

from collections.abc import Sequence
from contextlib import suppress

from django.db import Error

from jobs.core.states import JobState, Outcome
from jobs.models import Attempt
from jobs.store import get_store
from jobs.store.claim import ClaimRequest, ClaimResult
from jobs.store.erase import delete_stopped
from jobs.store.failures import Cause, register
from jobs.store.hooks import changing_states
from jobs.store.results import AttemptRef, AttemptResult, NewStates


def finish_and_claim(
    results: Sequence[AttemptResult], request: ClaimRequest | None
) -> tuple[NewStates, ClaimResult | None]:
    """Write the results, then begin an attempt of each of the first due jobs, in one transaction.

    A result counts only while its job is running under the same attempt, so a stale owner writes
    nothing, and writing one twice is harmless. A job whose row is locked is left out.
    """
    if not results:
        return get_store().finish_and_claim((), request)
    _give_fingerprints(results)
    with changing_states() as changed:
        states, claimed = get_store().finish_and_claim(results, request)
        changed.update((id, state) for (id, _), state in states.items())
    if JobState.CANCELLED in states.values():
        with suppress(Error):  # The claim must reach its caller. Maintenance does this too.
            delete_stopped()
    return states, claimed


def finish_attempts(results: Sequence[AttemptResult]) -> NewStates:
    return finish_and_claim(results, None)[0]


def claim_jobs(request: ClaimRequest) -> ClaimResult:
    _, claimed = finish_and_claim((), request)
    assert claimed
    return claimed


def find_unwritten(results: Sequence[AttemptResult]) -> tuple[NewStates, set[AttemptRef]]:
    """Of results that a write left out: those written before, and those whose row was locked.

    The first are from a call whose reply was lost. The rest of the results are a stale owner's.
    """
    errors = {result.ref: result.error for result in results}
    rows = Attempt.objects.filter(job__in=[id for id, _ in errors]).values_list(
        "job", "number", "outcome", "_error", "job__state", "job__attempts"
    )
    written, locked = {}, set()
    for id, number, outcome, error, state, latest in rows:
        if (ref := (id, number)) not in errors:
            continue
        if outcome is None and state == JobState.RUNNING and latest == number:
            locked.add(ref)
        # Another worker's recovery also writes "lost", with an error of its own.
        elif outcome and (outcome != Outcome.LOST or error == errors[ref]):
            written[ref] = JobState(state)
    return written, locked


def _give_fingerprints(results: Sequence[AttemptResult]) -> None:
    causes = [
        (result, Cause(result.wire_name, error_type, result.transition.origin))
        for result in results
        if (error_type := result.transition.error_type)
    ]
    fingerprints = register({cause for _, cause in causes})
    for result, cause in causes:
        result.transition = result.transition._replace(fingerprint=fingerprints[cause])
