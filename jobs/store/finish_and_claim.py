"""Outcomes out and new jobs in, for the price of one commit."""

from collections.abc import Sequence

from jobs import db
from jobs.store import claim, finish
from jobs.store.sql import fetch


def exchange(
    endings: Sequence[finish.Ending], demand: claim.Demand | None
) -> tuple[finish.Written, claim.Batch | None]:
    """``finish_attempts`` and then ``claim_jobs``, in one transaction. Either may be left out."""
    if demand is None:
        return finish.finish_attempts(endings), None
    if not endings:
        return {}, claim.claim_jobs(demand)
    if db.is_postgres():
        finished, claimed = fetch(finish.statement(endings), claim.statement(demand))
        return finish.written(finished), claim.batch(claimed)
    with db.writing():
        return finish.finish_attempts(endings), claim.claim_jobs(demand)
