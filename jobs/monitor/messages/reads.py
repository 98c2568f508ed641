"""The first line of each failed job's latest message. Whoever shows one must check and audit."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pyroaring import BitMap64

from jobs.codec.encoding import decode
from jobs.core.query import JobQuery
from jobs.db import sql
from jobs.errors import UndecryptableData
from jobs.monitor.messages.grouping import group_messages
from jobs.monitor.scanning import id_pages, read_sealed
from jobs.monitor.selection.querysets import checked_limit, checked_query

MAX_LINE = 300
UNREADABLE = "(no key opens the message)"
EMPTY = "(no message)"

_IS_LATEST = """number = (
    SELECT max(number) FROM backwave_attempt other JOIN backwave_job job ON job.id = other.job_id
    WHERE other.job_id = stored.job_id AND other.error IS NOT NULL AND job.error_type IS NOT NULL
)"""


@dataclass(frozen=True, slots=True)
class MessageGroup:
    text: str = field(repr=False)
    """With ``…`` for each part that varies."""
    jobs: int
    ids: BitMap64 = field(repr=False, compare=False, default_factory=BitMap64)


def get_message_groups(query: JobQuery | None = None, *, limit: int = 10) -> list[MessageGroup]:
    """Of the jobs that have an error now, largest first. It decrypts each one's message."""
    limit = checked_limit(limit)
    return scan_messages(checked_query(query))[:limit]


def scan_messages(query: JobQuery) -> list[MessageGroup]:
    found = group_messages(each for ids in id_pages(query) for each in read_messages(ids))
    groups = (MessageGroup(text, len(ids), ids) for text, ids in found.items())
    return sorted(groups, key=lambda group: (-group.jobs, group.text))


def read_messages(ids: BitMap64) -> Iterator[tuple[int, str]]:
    where = f"{sql.among_ids('job_id', ids)} AND {_IS_LATEST}"
    for id, stored in read_sealed("backwave_attempt", "error", where) if ids else ():
        try:
            line = decode(stored)["message"].strip().partition("\n")[0].rstrip()
        except UndecryptableData:
            line = UNREADABLE
        yield id, (line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]}…") or EMPTY
