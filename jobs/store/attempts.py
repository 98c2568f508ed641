"""Starting attempts and ending them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from django.db import Error

from jobs.core.states import JobState, Outcome
from jobs.models import Attempt
from jobs.store import get_store
from jobs.store.batches import insert_follow_ups
from jobs.store.claim import ClaimRequest, ClaimResult, Taken
from jobs.store.erase import delete_stopped
from jobs.store.failures import Cause, register
from jobs.store.lanes import find_lanes
from jobs.store.results import AttemptRef, AttemptResult, NewStates
from jobs.store.turns import Lane, Pick
from jobs.store.waiting import Place


def finish_and_claim(
    results: Sequence[AttemptResult], request: ClaimRequest | None
) -> tuple[NewStates, ClaimResult | None]:
    """Write the results, then begin an attempt of each of the next jobs, in one transaction.

    A result counts only while its job is running under the same attempt, so a stale owner writes
    nothing, and writing one twice is harmless. A job whose row is locked is left out.
    """
    lanes, is_moving = find_lanes(request) if request else ([], False)
    picks = request.turns.share(lanes, request.running, request.total) if request else []
    _give_fingerprints(results)
    store, followed = get_store(), [each for each in results if each.follow_ups]
    with store.transaction() if followed else nullcontext():
        states, taken = store.finish_and_take(results, request, picks)
        if succeeded := [each for each in followed if states.get(each.ref) is JobState.SUCCEEDED]:
            insert_follow_ups({each.job_id: each.follow_ups for each in succeeded})
    if JobState.CANCELLED in states.values():
        with suppress(Error):  # The claim must reach its caller. Maintenance does this too.
            delete_stopped()
    if not request:
        return states, None
    has_more = _note_turns(request, lanes, picks, taken) or is_moving
    # The lanes were read before these jobs came back to them, or stopped being in another's way.
    if any(each.lets_others_start for each in results):
        request.turns.start_afresh()
        has_more = True
    limited = request.limited_types
    claims = [claim for claim in taken.claims if claim.wire_name not in limited]
    candidates = [claim for claim in taken.claims if claim.wire_name in limited]
    return states, ClaimResult(claims, taken.cut_short, candidates, has_more)


def _note_turns(request: ClaimRequest, lanes: list[Lane], picks: list[Pick], taken: Taken) -> bool:
    """Returns whether the claim came short, and has not yet looked everywhere."""
    turns, by_queue = request.turns, bool(request.queues)
    places = [
        (Lane(claim.queue if by_queue else "", claim.lane), Place(due, claim.job_id))
        for claim, due in zip(taken.claims, taken.dues, strict=True)
    ]
    is_short, was_fresh = not (taken.is_full or taken.cut_short), turns.is_fresh
    turns.note(places, is_full=not is_short)
    if is_short and was_fresh:
        given = Counter(lane for lane, _ in places)
        turns.pass_over([lane for pick in picks if given[lane := Lane(*pick[:2])] < pick.jobs])
    has_more = is_short and (not was_fresh or any(lane not in turns.passed for lane in lanes))
    has_more |= is_short and len(lanes) > request.total and bool(picks)
    if not has_more:
        turns.rest()
    return has_more


def finish_attempts(results: Sequence[AttemptResult]) -> NewStates:
    return finish_and_claim(results, None)[0]


def claim_jobs(request: ClaimRequest) -> ClaimResult:
    """It comes back empty only if no job can start."""
    while True:
        _, claimed = finish_and_claim((), request)
        assert claimed
        if claimed.claims or claimed.candidates or not claimed.has_more:
            return claimed


def find_unwritten(results: Sequence[AttemptResult]) -> tuple[NewStates, set[AttemptRef]]:
    """Of results that a write left out: those written before, and those whose row was locked.

    The first are from a call whose reply was lost. The rest of the results are a stale owner's.
    """
    by_ref = {result.ref: result for result in results}
    rows = Attempt.objects.filter(job__in=[id for id, _ in by_ref]).values_list(
        "job", "number", "outcome", "_error", "job__state", "job__attempts", "job__returns"
    )
    written, locked = {}, set()
    for id, number, outcome, error, state, latest, returns in rows:
        if not (result := by_ref.get(ref := (id, number))) or not result.is_under(returns):
            continue
        if outcome is None and state == JobState.RUNNING and latest == number:
            locked.add(ref)
        # Another worker's recovery also writes "lost", with an error of its own.
        elif outcome and (outcome != Outcome.LOST or error == result.error):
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
