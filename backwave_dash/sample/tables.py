"""Bulk loading of the empty job tables. Call everything here inside one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from backwave_dash.sample.workload import COLUMNS, Row
from jobs import db

_TABLES = ", ".join(COLUMNS)
_NAMES = ", ".join(f"'{table}'" for table in COLUMNS)

# Each of these lists statements in pairs: one that drops something, and one that restores it.
_POSTGRES_KEYS = f"""
SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
    format('ALTER TABLE %s ADD CONSTRAINT %I %s',
        conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM pg_constraint
WHERE contype IN ('f', 'p', 'u')
    AND ARRAY[conrelid, confrelid]::regclass[] && ARRAY[{_NAMES}]::regclass[]
ORDER BY contype
"""
_POSTGRES_INDEXES = f"""
SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
FROM pg_index WHERE indrelid = ANY(ARRAY[{_NAMES}]::regclass[])
"""
_SQLITE_INDEXES = f"""
SELECT printf('DROP INDEX "%w"', name), sql FROM sqlite_master
WHERE type = 'index' AND tbl_name IN ({_NAMES}) AND sql IS NOT NULL
"""


def lock() -> None:
    """Keep other writers out. On SQLite, the transaction already does."""
    if db.is_postgres():
        _execute(f"LOCK TABLE {_TABLES}")


def reserve_ids(count: int) -> int:
    """The first of ``count`` ids that no job has had: the audit log outlives pruned jobs."""
    if db.is_postgres():
        sequence = "'backwave_job_id_seq'"
        [(last,)] = _execute(f"SELECT setval({sequence}, nextval({sequence}) + {count - 1:d})")
        return int(last) - count + 1
    [(last,)] = _execute("SELECT max(seq) FROM sqlite_sequence WHERE name = 'backwave_job'")
    return int(last or 0) + 1


@contextmanager
def without_indexes() -> Iterator[None]:
    """Building an index once is far quicker than keeping it up. A rollback restores them too."""
    postgres = db.is_postgres()
    restores = []
    for listing in (_POSTGRES_KEYS, _POSTGRES_INDEXES) if postgres else (_SQLITE_INDEXES,):
        for drop, restore in _execute(listing):
            _execute(drop)
            restores.append(restore)
    if postgres:
        _execute("SET LOCAL maintenance_work_mem = '256MB'")
        # Allows COPY FREEZE, which leaves the pages as a VACUUM would.
        _execute(f"TRUNCATE {_TABLES}")
    yield
    for restore in reversed(restores):
        _execute(restore)
    if postgres:
        _execute(f"ANALYZE {_TABLES}")


def insert(table: str, rows: Sequence[Row]) -> None:
    columns = COLUMNS[table]
    raw = db.connection().connection
    with db.connection().wrap_database_errors:
        if db.is_postgres():
            statement = f"COPY {table} ({columns}) FROM STDIN (FREEZE)"
            with raw.cursor() as cursor, cursor.copy(statement) as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join("?" for _ in columns.split(","))
            raw.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)


def _execute(statement: str) -> list[tuple[str, ...]]:
    with db.connection().cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else []
