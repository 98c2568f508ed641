"""Sending ``job_dead_lettered``."""

from collections.abc import Iterable, Sequence
from itertools import islice

from jobs.monitor.listing import get_jobs
from jobs.monitor.values import JobSnapshot
from jobs.signals import job_dead_lettered

READ_AT_ONCE = 100


class DeadLetterAnnouncer:
    """Sends the signal for one job at a time, but reads the jobs that wait behind it as well."""

    def __init__(self) -> None:
        self._read: dict[int, JobSnapshot] = {}

    def announce(self, id: int, waiting: Iterable[object]) -> None:
        """Each id in ``waiting`` must be announced later."""
        if id not in self._read and job_dead_lettered.has_listeners():
            others = (each for each in list(waiting) if isinstance(each, int))
            ids = [id, *islice(others, READ_AT_ONCE)]
            self._read = {job.id: job for job in get_jobs(ids)}
        if job := self._read.pop(id, None):
            job_dead_lettered.send_robust(sender=type(job), job=job)


def announce_dead_letters(ids: Sequence[int]) -> None:
    announcer = DeadLetterAnnouncer()
    for position, id in enumerate(ids, 1):
        announcer.announce(id, ids[position : position + READ_AT_ONCE])
