"""The SQL that records Celery's reports."""

from dataclasses import dataclass, field

from jobs.fields import STATE_COLUMNS
from jobs.store import postgres, sqlite
from jobs.store.sql import CLEAR_OUTPUT, Row

_READ = f"""
SELECT task.id, task_id, nesting, publication, job_id, superseded, declared, revoking, expires_at,
    runs, wire_name, {", ".join(STATE_COLUMNS)}
FROM backwave_job job JOIN backwave_celerytask task ON task.job_id = job.id
"""

SQLITE_READ = f"{_READ} WHERE task_id IN (SELECT value FROM json_each(%(task_ids)s))"

# The number is the class of our advisory locks, which keeps them apart from the host's.
POSTGRES_LOCK = """
SELECT count(pg_advisory_xact_lock(1113015141, key)) FROM unnest(%(lock_keys)s::int[]) AS key
"""

# A table that has outgrown its statistics would be scanned for every batch.
# The read is a statement of its own, so it sees what was committed while the locks were awaited.
POSTGRES_BEGIN_AND_READ = f"""
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
SET LOCAL jit = off;
{POSTGRES_LOCK};
SELECT json_build_array(clock_timestamp(), json_agg(stored))::text FROM (
    {_READ} WHERE task_id = ANY(%(task_ids)s) ORDER BY job.id + 0 FOR NO KEY UPDATE) AS stored
"""


@dataclass(frozen=True)
class Insert:
    """On PostgreSQL the one parameter is all rows as JSON. SQLite runs it for each row."""

    table: str
    key: tuple[str, ...] = ()
    """With a key, a stored row is updated instead, except for the columns in ``keep``."""
    keep: tuple[str, ...] = ()
    ignore_conflicts: bool = False

    def postgres(self, rows: list[Row]) -> str:
        return self._text(rows, f"SELECT {', '.join(rows[0])} FROM {_given(self.table)}")

    def sqlite(self, rows: list[Row]) -> str:
        return self._text(rows, f"VALUES ({', '.join(f'%({name})s' for name in rows[0])})")

    def _text(self, rows: list[Row], source: str) -> str:
        text = f"INSERT INTO {self.table} ({', '.join(rows[0])}) {source}"
        if self.key:
            changed = [name for name in rows[0] if name not in (*self.key, *self.keep)]
            changes = ", ".join(f"{name} = excluded.{name}" for name in changed)
            return f"{text} ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {changes}"
        return f"{text} ON CONFLICT DO NOTHING" if self.ignore_conflicts else text


@dataclass(frozen=True)
class Update:
    """With the parameters of an ``Insert``."""

    table: str
    expressions: dict[str, str] = field(default_factory=dict)
    """For a column that is not simply replaced. ``{}`` stands for the given value."""
    key: tuple[str, ...] = ("id",)

    def postgres(self, rows: list[Row]) -> str:
        found = " AND ".join(f"stored.{name} = given.{name}" for name in self.key)
        return f"{self._text(rows, 'given.{}')} FROM {_given(self.table)} WHERE {found}"

    def sqlite(self, rows: list[Row]) -> str:
        found = " AND ".join(f"{name} = %({name})s" for name in self.key)
        return f"{self._text(rows, '%({})s')} WHERE {found}"

    def _text(self, rows: list[Row], value: str) -> str:
        changes = ", ".join(
            f"{name} = {self.expressions.get(name, '{}').format(value.format(name))}"
            for name in rows[0]
            if name not in self.key
        )
        return f"UPDATE {self.table} AS stored SET {changes}"


@dataclass(frozen=True)
class Whole:
    """A statement that our own worker's store has too, with the parameters of an ``Insert``."""

    postgres_text: str
    sqlite_text: str

    def postgres(self, rows: list[Row]) -> str:
        return self.postgres_text

    def sqlite(self, rows: list[Row]) -> str:
        return self.sqlite_text


def _given(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %s) AS given"


INSERT_JOBS = Insert("backwave_job")
UPDATE_JOBS = Update(
    "backwave_job", {"output": f"nullif(coalesce({{}}, stored.output), '{CLEAR_OUTPUT}')"}
)
INSERT_TASKS = Insert("backwave_celerytask")
UPDATE_TASKS = Update("backwave_celerytask")
UPSERT_ATTEMPTS = Insert(
    "backwave_attempt", key=("job_id", "number"), keep=("worker", "due_at", "started_at", "release")
)
UPDATE_ATTEMPTS = Update("backwave_attempt", key=("job_id", "number"))
INSERT_TAGS = Insert("backwave_tag", ignore_conflicts=True)
INSERT_RELEASES = Insert("backwave_release", ignore_conflicts=True)
TIME_JOBS = Whole(postgres.TIME_JOBS, sqlite.TIME_JOB)
