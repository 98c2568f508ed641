"""Record finished attempts and claim new jobs in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from jobs import db
from jobs.states import JobState
from jobs.store import claim, finish, postgres
from jobs.store.postgres_session import fetch_postgres, stream_postgres
from jobs.store.sql import Statement

_FLUSH = Statement(postgres.FLUSH_OUTPUT, {})


def finish_and_claim(
    results: Sequence[finish.AttemptResult],
    request: claim.ClaimRequest | None,
    preview: Callable[[list[claim.Claim]], None] = lambda claims: None,
) -> tuple[finish.NewStates, claim.ClaimResult | None]:
    """``finish_attempts`` and then ``claim_jobs``, for the dispatcher. Either may be left out.

    ``preview`` may be called with the claims while the database is still at work. They have not
    committed then, and never will if this call raises before the commit.
    """
    if not db.is_postgres():
        with db.writing() if results else nullcontext():
            return finish.finish_attempts(results), claim.claim_jobs(request) if request else None
    finishing = finish.postgres_statements(results) if results else []
    claiming = [claim.postgres_statement(request)] if request else []
    if request and results and all(r.transition.state is not JobState.SCHEDULED for r in results):
        # These results make no job due, so the claim finds the same jobs if it goes first.
        stream = stream_postgres(*claiming, _FLUSH, *finishing)
        claimed = claim.from_postgres(request, next(stream))
        preview(claimed.claims)
        return finish.from_postgres(list(stream)[1]), claimed
    rows = fetch_postgres(*finishing, *claiming, prepare=True) if results or request else []
    states = finish.from_postgres(rows[0]) if results else {}
    return states, claim.from_postgres(request, rows[-1]) if request else None
