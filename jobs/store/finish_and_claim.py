"""Record finished attempts and claim new jobs in one transaction."""

from collections.abc import Sequence

from jobs import db
from jobs.store import claim, finish
from jobs.store.sql import fetch_postgres


def finish_and_claim(
    results: Sequence[finish.AttemptResult], request: claim.ClaimRequest | None
) -> tuple[finish.NewStates, claim.ClaimResult | None]:
    """``finish_attempts`` and then ``claim_jobs``, in one transaction. Either may be left out."""
    if request is None:
        return finish.finish_attempts(results), None
    if not results:
        return {}, claim.claim_jobs(request)
    if db.is_postgres():
        finished, claimed = fetch_postgres(
            finish.postgres_statement(results), claim.postgres_statement(request)
        )
        return finish.from_postgres(finished), claim.from_postgres(claimed)
    with db.writing():
        return finish.finish_attempts(results), claim.claim_jobs(request)
