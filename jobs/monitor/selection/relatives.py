"""Sets of ids: the batches inside a batch, a job's descendants, and the jobs in the scope."""

from collections.abc import Collection

from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL
from pyroaring import BitMap64

from jobs import db
from jobs.core.scope import current_scopes
from jobs.db import sql
from jobs.models import Job


def batches_within(ids: Collection[int]) -> list[tuple[int, int]]:
    """Each of these, paired with itself and with every batch inside it."""
    return sql.fetch_unscoped(f"""
        WITH RECURSIVE found(top, id) AS (
            SELECT id, id FROM backwave_batch WHERE {sql.among_ids("id", BitMap64(ids))}
            UNION ALL
            SELECT top, batch.id FROM found JOIN backwave_batch batch ON parent_id = found.id
        ) SELECT top, id FROM found""")


def descendants_of(id: int, limit: int | None = None) -> BitMap64:
    """The nearest first, if they are more than ``limit``."""
    children, parameters = _compiled(Job.objects.filter(parent_id__isnull=False))
    rows = sql.fetch_unscoped(
        f"""WITH RECURSIVE found(id) AS (
            SELECT CAST({id:d} AS bigint)
            UNION SELECT child.id FROM found JOIN ({children}) child ON child.parent_id = found.id
        ) SELECT id FROM found WHERE id <> {id:d} {f"LIMIT {limit:d}" if limit else ""}""",
        parameters,
    )
    return BitMap64([id for (id,) in rows])


def ids_of(jobs: QuerySet[Job]) -> BitMap64:
    select, parameters = _compiled(jobs, "id")
    return sql.parse_ids(
        sql.fetch_unscoped(f"SELECT {sql.joined('id')} FROM ({select}) jobs", parameters)[0][0]
    )


def _compiled(jobs: QuerySet[Job], *columns: str) -> tuple[str, list[object]]:
    rows = jobs.values(*columns or ("id", "parent_id"))
    select, parameters = rows.query.get_compiler(db.alias()).as_sql()
    return select, [*parameters]


def within_scope(ids: BitMap64) -> BitMap64:
    if not (ids and current_scopes()):
        return ids
    return ids_of(Job.objects.filter(among("id", ids)))


def among(column: str, ids: BitMap64) -> Q:
    return Q(RawSQL(sql.among_ids(column, ids), [], BooleanField()))
