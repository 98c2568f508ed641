"""Record finished attempts and claim new jobs in one transaction."""

from collections.abc import Sequence
from contextlib import nullcontext

from jobs import db
from jobs.store import claim, finish
from jobs.store.postgres_session import fetch_postgres


def finish_and_claim(
    results: Sequence[finish.AttemptResult], request: claim.ClaimRequest | None
) -> tuple[finish.NewStates, claim.ClaimResult | None]:
    """``finish_attempts`` and then ``claim_jobs``, for the dispatcher. Either may be left out."""
    if not db.is_postgres():
        with db.writing() if results else nullcontext():
            return finish.finish_attempts(results), claim.claim_jobs(request) if request else None
    statements = finish.postgres_statements(results) if results else []
    statements += [claim.postgres_statement(request)] if request else []
    rows = fetch_postgres(*statements, prepare=True) if statements else []
    states = finish.from_postgres(rows[0]) if results else {}
    return states, claim.from_postgres(request, rows[-1]) if request else None
