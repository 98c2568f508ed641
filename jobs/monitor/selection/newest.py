"""A page of the most common lists, read through the tables' own B-tree indexes.

These pages then never wait for the facet index to be loaded or brought up to date.
"""

from dataclasses import replace

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes
from jobs.db import sql
from jobs.models import Job

# How many of the latest ids are searched for jobs with a key, per job wanted.
WINDOW = 10

# The columns whose index holds the jobs of each value in id order.
_ORDERED_COLUMNS = {index.fields[0] for index in Job._meta.indexes if index.fields[1:] == ["id"]}


def newest_from_tables(query: JobQuery, limit: int, before: int | None) -> list[int] | None:
    """The page's ids, or ``None`` unless one short index scan finds them."""
    if current_scopes():
        return None
    last = MAX_JOB_ID if before is None else before - 1
    if query.is_empty:
        return _ids(f"SELECT id FROM backwave_job WHERE id <= {last} ORDER BY id DESC", limit)
    if len(query.tag_predicates) == 1 and replace(query, tag_predicates=()).is_empty:
        key, value = query.tag_predicates[0].key, query.tag_predicates[0].value
        if value is None:
            return _with_key(key, limit, last)
        rows = f"SELECT job_id FROM backwave_tag WHERE key {'= %(key)s' if key else 'IS NULL'}"
        order = sql.equal_newest_first("value", "job_id", last)
        return _ids(f"{rows} AND {order}", limit, key=key, value=value)
    if len(given := query.filters) == 1 and not query.predicates:
        ((each, wanted),) = given.items()
        if each.lookup == "exact" and each.field.name in _ORDERED_COLUMNS:
            order = sql.equal_newest_first(each.field.name, "id", last)
            return _ids(f"SELECT id FROM backwave_job WHERE {order}", limit, value=str(wanted))
    return None


def _with_key(key: str | None, limit: int, last: int) -> list[int] | None:
    """No index holds a key's jobs in order, but a common key fills a page from the latest jobs."""
    latest = f"(SELECT max(id) FROM backwave_job WHERE id <= {last})"
    # coalesce() makes both databases use the index on job_id, and not the one on key.
    ids = _ids(
        f"""SELECT DISTINCT job_id FROM backwave_tag WHERE coalesce(key, '') = %(key)s
        AND job_id BETWEEN {latest} - {WINDOW * limit} AND {latest} ORDER BY job_id DESC""",
        limit,
        key=key,
    )
    return ids if len(ids) == limit else None


def _ids(statement: str, limit: int, **parameters: str | None) -> list[int]:
    return [id for (id,) in sql.fetch(f"{statement} LIMIT {limit}", parameters or None)]
