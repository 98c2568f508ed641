"""Outcomes out and new jobs in, for the price of one commit."""

from collections.abc import Sequence

from jobs import db
from jobs.store import claim, finish
from jobs.store.sql import fetch


def finish_and_claim(
    results: Sequence[finish.AttemptResult], request: claim.ClaimRequest | None
) -> tuple[finish.Written, claim.ClaimResult | None]:
    """``finish_attempts`` and then ``claim_jobs``, in one transaction. Either may be left out."""
    if request is None:
        return finish.finish_attempts(results), None
    if not results:
        return {}, claim.claim_jobs(request)
    if db.is_postgres():
        finished, claimed = fetch(finish.statement(results), claim.statement(request))
        return finish.written(finished), claim.batch(claimed)
    with db.writing():
        return finish.finish_attempts(results), claim.claim_jobs(request)
