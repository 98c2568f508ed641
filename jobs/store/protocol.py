"""What a database must do for the store. ``postgres`` and ``sqlite`` each implement it.

No statement behind it reads a tag.
"""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

from jobs.store.claim import ClaimRequest, Taken
from jobs.store.prepared import PreparedJob
from jobs.store.results import AttemptRef, AttemptResult, AttemptUpdate, Heartbeat, NewStates
from jobs.store.statements import Call, Rows
from jobs.store.turns import Lane, Pick, Range


class Store(Protocol):
    # Running statements

    def run(self, *calls: Call) -> list[Rows]:
        """The rows of each call, in order. Calls that write belong inside a transaction."""

    def transaction(self) -> AbstractContextManager[None]:
        """``db.writing()`` for a worker: if it freezes inside, others are not held up for ever."""

    def dispatching(self) -> AbstractContextManager[None]:
        """Give this thread a lasting connection that is set up for claiming and finishing."""

    # Jobs and attempts

    def insert(self, parts: Sequence[Sequence[PreparedJob]]) -> list[int]:
        """Store all of the jobs or none, and wake the workers. Each part fits one statement."""

    def read_heads(
        self, before: Sequence[Call], request: ClaimRequest, ranges: Sequence[Range], most: int
    ) -> tuple[list[Rows], list[tuple[Lane, bool]]]:
        """The rows of ``before``. Then the first lanes, and whether each one's head is paused."""

    def finish_and_take(
        self, results: Sequence[AttemptResult], request: ClaimRequest | None, picks: Sequence[Pick]
    ) -> tuple[NewStates, Taken]:
        """End these attempts, then start the picked jobs that fit, in one transaction."""

    def start(self, ids: Collection[int], request: ClaimRequest, now: datetime) -> None:
        """Start the jobs that a claim left as candidates. The caller has locked them."""

    def update_running(self, updates: Sequence[AttemptUpdate]) -> None:
        """An attempt that has ended is left as it is. No job's row is locked or waited for."""

    def time_jobs(self, ids: Collection[int]) -> None:
        """Work out each job's timings and release anew, from all of its attempts."""

    # Workers

    def renew(self, heartbeat: Heartbeat) -> None:
        """Renew the worker's row, and the lease on each of its jobs whose row is not locked."""

    def held_by(self, worker: str) -> dict[AttemptRef, bool]:
        """The attempts that the worker still owns, and whether each was asked to stop."""

    def wait_for_writers(self) -> None:
        """Return once a worker could renew its leases."""

    def can_notify(self) -> bool:
        """Whether ``wake_workers`` does anything."""

    def wake_workers(self) -> None:
        """Tell idle workers, at the commit, that a job is due. They also poll."""
