"""Searching errors, logs, payloads and output, in steps that any process can take."""

import json
import math
import time
from collections.abc import Collection, Iterator, Sequence

from pyroaring import BitMap64

from jobs import db
from jobs.codec.crypto import seal
from jobs.codec.encoding import decode
from jobs.codec.matching import Needle
from jobs.core.query import JobQuery
from jobs.core.scope import scope_digest
from jobs.db import sql
from jobs.errors import UndecryptableData
from jobs.filters.text import trimmed
from jobs.models import StoredSearch
from jobs.models.operations import dump_query, load_query
from jobs.monitor.facets import count_jobs
from jobs.monitor.messages.reads import MessageGroup
from jobs.monitor.scanning import id_pages, read_sealed
from jobs.monitor.searches import LIFE, PARTS, Search, get_search
from jobs.monitor.selection.querysets import checked_query
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name

MAX_TEXT = 1000
SEARCH = "search"

_COLUMNS = {
    "error": [("backwave_attempt", "error")],
    "log": [("backwave_attempt", "log")],
    "payload": [("backwave_job", "payload"), ("backwave_attempt", "payload")],
    "output": [("backwave_job", "output")],
}


def search(
    text: str | MessageGroup,
    query: JobQuery | None = None,
    *,
    within: Collection[str] = PARTS,
    actor: Actor = UNNAMED,
) -> Search:
    """Scan the query's jobs. ``JobQuery(search_id=)`` then selects those that matched.

    It checks no permission.
    """
    if not isinstance(text, MessageGroup):
        return advance_search(start_search(text, query, within=within, actor=actor), math.inf)
    found, scanned, query = BitMap64(), 0, checked_query(query)
    for ids in id_pages(query):
        found |= ids & text.ids
        scanned += len(ids)
    with db.writing():
        _audit(actor, query, ["error"])
        return _get(*keep_groups([found], scanned))


def keep_groups(groups: Sequence[BitMap64], scanned: int) -> list[int]:
    """The id of a search for each group of one scan of messages."""
    done = {"within": ["error"], "total": scanned, "scanned": scanned, "is_done": True}
    with db.writing():
        now = db.now()
        rows = (
            StoredSearch(created_at=now, job_ids=ids.serialize(), matches=len(ids), **done)
            for ids in groups
        )
        return [each.id for each in StoredSearch.objects.bulk_create(rows)]


def start_search(
    text: str, query: JobQuery | None, *, within: Collection[str], actor: Actor
) -> int:
    if not isinstance(text, str):
        raise TypeError(f"A search is for text or a MessageGroup, not {type(text).__name__}.")
    if not 0 < len(text := trimmed(text)) <= MAX_TEXT:
        raise ActionRefused(f"A search is for 1 to {MAX_TEXT:,} characters.")
    if not (given := {within} if isinstance(within, str) else set(within)) or given - {*PARTS}:
        raise ActionRefused(f"within takes one or more of {', '.join(PARTS)}.")
    query, parts = checked_query(query), [part for part in PARTS if part in given]
    total = count_jobs(query)
    with db.writing():
        _audit(actor, query, parts)
        return StoredSearch.objects.create(
            created_at=db.now(),
            within=parts,
            total=total,
            query=dump_query(query),
            job_ids=BitMap64().serialize(),
            _text=seal(json.dumps(text)),
        ).id


def advance_search(id: int, seconds: float) -> Search:
    """Scan for about that long. A step that another process has taken meanwhile is dropped."""
    deadline, search = time.monotonic() + seconds, _get(id)
    unfinished = StoredSearch.objects.filter(id=id, is_done=False, scope=scope_digest())
    if not (row := unfinished.values_list("_text", "query", "before", "job_ids").first()):
        return _get(id)
    needle, query, before = Needle(decode(str(row[0]))), checked_query(load_query(row[1])), row[2]
    found, scanned, unreadable = BitMap64.deserialize(bytes(row[3])), search.scanned, 0
    # Its text and its filter go as soon as they are no longer needed.
    progress: dict[str, object] = {"is_done": True, "_text": None, "query": None}
    for ids in id_pages(query, before):
        closed = BitMap64(list(_scan(needle, ids, search.within, found)))
        scanned, unreadable = scanned + len(ids), unreadable + len(closed - found)
        if time.monotonic() > deadline:
            progress = {"before": ids.min()}
            break
    found.run_optimize()
    with db.writing():
        unfinished.filter(before=before, scanned=search.scanned).update(
            job_ids=found.serialize(),
            scanned=scanned,
            matches=len(found),
            unreadable=search.unreadable + unreadable,
            **progress,
        )
    return _get(id)


def stop_search(id: int) -> None:
    """What it has found so far is dropped, since that would pass for all."""
    if get_search(id):
        with db.writing():
            StoredSearch.objects.filter(id=id, is_done=False).delete()


def delete_old_searches() -> None:
    if (old := StoredSearch.objects.filter(created_at__lte=db.now() - LIFE)).exists():
        with db.writing():
            old.delete()


def _scan(needle: Needle, ids: BitMap64, parts: Sequence[str], found: BitMap64) -> Iterator[int]:
    """Add the jobs that match to ``found``, and yield those with a value that cannot be read."""
    for part in parts:
        for table, column in _COLUMNS[part] if (ids := ids - found) else ():
            where = sql.among_ids("id" if table == "backwave_job" else "job_id", ids)
            for id, stored in read_sealed(table, column, where):
                try:
                    if needle.is_in(stored, part):
                        found.add(id)
                except UndecryptableData:
                    yield id


def _audit(actor: Actor, query: JobQuery, parts: Sequence[str]) -> None:
    detail = f"Within {', '.join(parts)}."
    audit.add_entry(SEARCH, actor_name(actor), query=dump_query(query) or None, detail=detail)


def _get(id: int) -> Search:
    if found := get_search(id):
        return found
    raise ActionRefused("The search was stopped, or is more than a day old.")
