"""Reading the sealed values of any number of jobs, in flat memory and no long transaction."""

from collections.abc import Iterator

from pyroaring import BitMap64

from jobs.core.query import JobQuery
from jobs.db import reading, sql
from jobs.monitor.selection import select
from jobs.monitor.selection.relatives import within_scope

PAGE = 1000
IDS_AT_ONCE = 50_000
# A larger value is fetched by itself, since each may be a megabyte.
SMALL = 16_384


def id_pages(query: JobQuery, before: int | None = None) -> Iterator[BitMap64]:
    """Newest first."""
    while True:
        with reading.snapshot():
            ids = select(query).newest(IDS_AT_ONCE, before)
        yield from (BitMap64(ids[at : at + PAGE]) for at in range(0, len(ids), PAGE))
        if len(ids) < IDS_AT_ONCE:
            return
        before = ids[-1]


def read_sealed(table: str, column: str, where: str) -> Iterator[tuple[int, str]]:
    """Each value with its job's id. ``where`` may call the table ``stored``."""
    job_id = "id" if table == "backwave_job" else "job_id"
    rows = sql.fetch_unscoped(
        f"""SELECT id, {job_id}, CASE WHEN {sql.size(column)} <= {SMALL} THEN {column} END
        FROM {table} stored WHERE {column} IS NOT NULL AND {where}"""
    )
    visible = within_scope(BitMap64([job for _, job, _ in rows]))
    for id, job, value in (row for row in rows if row[1] in visible):
        if value is None:
            found = sql.fetch_unscoped(f"SELECT {column} FROM {table} WHERE id = {id}")
            value = found and found[0][0]
        if value:
            yield job, value
