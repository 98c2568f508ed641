"""The triggers that log changed jobs, in the transaction that changes them.

So no writer knows of the index, and a change made by hand is seen too.
"""

from jobs import db
from jobs.db import sql
from jobs.fields import INDEXED_COLUMNS

EVERY_JOB = "*"
# However many jobs one statement changes, a fold can then take them in parts.
IDS_PER_LOG_ROW = 2**16

# A lease renewal changes none of these, and so logs nothing.
_JOB_COLUMNS = ["id", *INDEXED_COLUMNS]
_TAG_COLUMNS = ["job_id", "key", "value"]
_WATCHED = [
    (table, columns, event)
    for table, columns in (("job", _JOB_COLUMNS), ("tag", _TAG_COLUMNS))
    for event in ("insert", "update", "delete", "truncate")
]
_LOG = "INSERT INTO backwave_index_log (job_ids, tags_removed)"


def all_in_place() -> str:
    """An SQL condition."""
    if db.is_postgres():
        return f"""(
            SELECT count(*) FROM pg_trigger
            WHERE tgrelid IN ('backwave_job'::regclass, 'backwave_tag'::regclass)
                AND starts_with(tgname, 'backwave_log_') AND tgenabled <> 'D'
        ) = {len(_WATCHED)}"""
    return f"""(
        SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'backwave_log_*'
    ) = {sum(event != "truncate" for _, _, event in _WATCHED)}"""


def install() -> None:
    """On PostgreSQL this waits for open writers, so no change goes both unlogged and unseen."""
    statements = _postgres if db.is_postgres() else _sqlite
    for table, columns, event in _WATCHED:
        for statement in statements(table, columns, event):
            sql.execute(statement)


def remove() -> None:
    for table, _, event in _WATCHED:
        if db.is_postgres():
            sql.execute(f"DROP FUNCTION IF EXISTS {_name(table, event)} CASCADE")
        else:
            sql.execute(f"DROP TRIGGER IF EXISTS {_name(table, event)}")


def _name(table: str, event: str) -> str:
    return f"backwave_log_{table}_{event}"


def _removes_tags(table: str, event: str) -> bool:
    return table == "tag" and event != "insert"


def _postgres(table: str, columns: list[str], event: str) -> list[str]:
    """One call per statement, which costs a batch far less than one per row."""
    name, id, listed = _name(table, event), columns[0], ", ".join(columns)
    referencing, changed = {
        "insert": ("REFERENCING NEW TABLE AS rows", "rows"),
        "delete": ("REFERENCING OLD TABLE AS rows", "rows"),
        "truncate": ("", ""),
        # Not a join: the plan is kept, and a nested loop chosen for one row would meet thousands.
        "update": (
            "REFERENCING OLD TABLE AS before NEW TABLE AS after",
            f"""(
                SELECT {id} FROM (SELECT {listed} FROM before UNION ALL SELECT {listed} FROM after)
                AS versions GROUP BY {listed} HAVING count(*) = 1
            ) AS rows""",
        ),
    }[event]
    body = f"""
        {_LOG} SELECT string_agg({id}::text, ','), {_removes_tags(table, event)}
        FROM (SELECT DISTINCT {id} FROM {changed}) AS ids GROUP BY {id} / {IDS_PER_LOG_ROW};"""
    if event == "insert":
        # Setting up that grouping would cost a lone enqueue more than the insert does.
        body = f"""
            {_LOG} SELECT array_to_string(array_agg(DISTINCT {id}), ','), false
            FROM (SELECT {id} FROM rows LIMIT {IDS_PER_LOG_ROW + 1}) AS ids
            HAVING count(*) BETWEEN 1 AND {IDS_PER_LOG_ROW};
            IF FOUND THEN RETURN NULL; END IF;
            IF EXISTS (SELECT FROM rows) THEN {body} END IF;"""
    elif event == "truncate":
        body = f"{_LOG} VALUES ('{EVERY_JOB}', true);"
    return [
        f"""CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {body} RETURN NULL; END $$""",
        f"""CREATE OR REPLACE TRIGGER {name} AFTER {event} ON backwave_{table} {referencing}
        FOR EACH STATEMENT EXECUTE FUNCTION {name}()""",
    ]


def _sqlite(table: str, columns: list[str], event: str) -> list[str]:
    if event == "truncate":
        return []
    old, new = f"OLD.{columns[0]}", f"NEW.{columns[0]}"
    ids = {
        "insert": new,
        "delete": old,
        "update": f"iif({old} = {new}, {new}, {old} || ',' || {new})",
    }[event]
    differs = " OR ".join(f"OLD.{column} IS NOT NEW.{column}" for column in columns)
    return [
        f"""CREATE TRIGGER IF NOT EXISTS {_name(table, event)} AFTER {event} ON backwave_{table}
        {f"WHEN {differs}" if event == "update" else ""}
        BEGIN {_LOG} VALUES ({ids}, {_removes_tags(table, event)}); END"""
    ]
