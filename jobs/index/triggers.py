"""The triggers that log changed jobs, in the transaction that changes them.

So no writer knows of the index, and a change made by hand is seen too.

Every format uses the same trigger names, so installing one format's triggers replaces another's
and a write is logged once, even after a rollback to an earlier release. The exception is the
trigger for updates of tags, which only an edit by hand fires. Its name holds the format, and so
says whose triggers are installed. Release 0.1.0 counts the names that start with ``backwave_log_``,
finds one missing, and does not trust the bitmaps.
"""

from jobs import db
from jobs.db import sql
from jobs.fields import INDEX_FORMAT, INDEXED_COLUMNS

EVERY_JOB = "*"
# A large statement is logged in several rows, so that no fold has to take all of it at once.
IDS_PER_LOG_ROW = 2**16

# A lease renewal changes none of these, and so logs nothing.
_JOB_COLUMNS = ["id", *INDEXED_COLUMNS]
_TAG_COLUMNS = ["job_id", "key", "value"]
_WATCHED = [
    (table, columns, event)
    for table, columns in (("job", _JOB_COLUMNS), ("tag", _TAG_COLUMNS))
    for event in ("insert", "update", "delete", "truncate")
]
_PREFIX = "backwave_log_"
_FORMAT_PREFIX = "backwave_format_"
_FORMAT_TRIGGER = _FORMAT_PREFIX + INDEX_FORMAT

# The triggers of any format.
_POSTGRES_TRIGGERS = f"""
    pg_trigger WHERE tgrelid IN ('backwave_job'::regclass, 'backwave_tag'::regclass)
    AND (starts_with(tgname, '{_PREFIX}') OR starts_with(tgname, '{_FORMAT_PREFIX}'))"""
_SQLITE_TRIGGERS = f"""
    sqlite_master WHERE type = 'trigger'
    AND (name GLOB '{_PREFIX}*' OR name GLOB '{_FORMAT_PREFIX}*')"""
# The log table's name with its schema. A session may have no search path, as in a restore.
_POSTGRES_LOG_TABLE = (
    "(pg_identify_object('pg_class'::regclass, 'backwave_index_log'::regclass, 0)).identity"
)


def installed_condition() -> str:
    """An SQL condition: this format's triggers are installed and enabled, and no other's are."""
    names = _names()
    listed = ", ".join(f"'{name}'" for name in names)
    rows, is_right = _SQLITE_TRIGGERS, f"name IN ({listed})"
    if db.is_postgres():
        # After the schema is renamed, the functions name a table that is no longer there.
        rows, is_right = (
            _POSTGRES_TRIGGERS,
            f"""tgname IN ({listed}) AND tgenabled <> 'D' AND (tgname <> '{_FORMAT_TRIGGER}'
                OR strpos(pg_get_functiondef(tgfoid), 'INTO ' || {_POSTGRES_LOG_TABLE}) > 0)""",
        )
    return f"""(
        SELECT count(*) = {len(names)} AND count(*) FILTER (WHERE {is_right}) = {len(names)}
        FROM {rows})"""


def install() -> None:
    """On PostgreSQL this waits for open writers, so no change goes both unlogged and unseen."""
    if db.is_postgres():
        ((log_table,),) = sql.fetch(f"SELECT {_POSTGRES_LOG_TABLE}")
        for watched in _WATCHED:
            for statement in _postgres(*watched, log_table):
                sql.execute(statement)
        _drop(_installed() - set(_names()))
    else:
        remove()
        for watched in _WATCHED:
            for statement in _sqlite(*watched):
                sql.execute(statement)


def remove() -> None:
    """Remove the triggers of every format."""
    # With this format's names too, since a function outlives a trigger that was dropped by hand.
    _drop(_installed() | set(_names()))


def _installed() -> set[str]:
    rows = (
        f"tgname FROM {_POSTGRES_TRIGGERS}" if db.is_postgres() else f"name FROM {_SQLITE_TRIGGERS}"
    )
    return {name for (name,) in sql.fetch(f"SELECT {rows}")}


def _drop(names: set[str]) -> None:
    # The job table's first, which is the order in which writers lock the tables.
    for name in sorted(names, key=lambda name: not name.startswith(f"{_PREFIX}job_")):
        quoted = db.connection().ops.quote_name(name)
        if db.is_postgres():
            sql.execute(f"DROP FUNCTION IF EXISTS {quoted} CASCADE")
        else:
            sql.execute(f"DROP TRIGGER IF EXISTS {quoted}")


def _names() -> list[str]:
    has_truncate = db.is_postgres()
    return [_name(table, e) for table, _, e in _WATCHED if has_truncate or e != "truncate"]


def _name(table: str, event: str) -> str:
    return _FORMAT_TRIGGER if (table, event) == ("tag", "update") else f"{_PREFIX}{table}_{event}"


def _removes_tags(table: str, event: str) -> bool:
    return table == "tag" and event != "insert"


def _postgres(table: str, columns: list[str], event: str, log_table: str) -> list[str]:
    """A statement-level trigger and its function. A row-level one would slow batches down."""
    name, id, listed = _name(table, event), columns[0], ", ".join(columns)
    log = f"INSERT INTO {log_table} (job_ids, tags_removed)"
    referencing, changed = {
        "insert": ("REFERENCING NEW TABLE AS rows", "rows"),
        "delete": ("REFERENCING OLD TABLE AS rows", "rows"),
        "truncate": ("", ""),
        # Not a join: plans are cached, and a nested loop chosen for one row is slow on thousands.
        "update": (
            "REFERENCING OLD TABLE AS before NEW TABLE AS after",
            f"""(
                SELECT * FROM (SELECT {listed} FROM before UNION ALL SELECT {listed} FROM after)
                AS versions GROUP BY {listed} HAVING count(*) = 1
            ) AS rows""",
        ),
    }[event]
    removes = _removes_tags(table, event)
    keys = "json_agg(DISTINCT coalesce(key, ''))::text" if removes else "NULL"
    body = f"""
        INSERT INTO {log_table} (job_ids, tags_removed, removed_keys)
        SELECT array_to_string(array_agg(DISTINCT {id}), ','), {removes}, {keys}
        FROM {changed} GROUP BY {id} / {IDS_PER_LOG_ROW};"""
    if event == "insert":
        # A small insert skips that GROUP BY, which would cost more than the insert itself.
        body = f"""
            {log} SELECT array_to_string(array_agg(DISTINCT {id}), ','), false
            FROM (SELECT {id} FROM rows LIMIT {IDS_PER_LOG_ROW + 1}) AS ids
            HAVING count(*) BETWEEN 1 AND {IDS_PER_LOG_ROW};
            IF FOUND THEN RETURN NULL; END IF;
            IF EXISTS (SELECT FROM rows) THEN {body} END IF;"""
    elif event == "update" and table == "job":
        # A worker's statements start or end attempts, and so change every row that they touch.
        # Logging them all costs less than comparing their columns.
        body = f"""
            {log} SELECT array_to_string(array_agg(DISTINCT id), ','), false
            FROM (
                SELECT id, state = 'running' AS was_running, false AS is_running FROM before
                UNION ALL SELECT id, false, state = 'running' FROM after LIMIT {IDS_PER_LOG_ROW + 1}
            ) AS versions
            HAVING count(*) <= {IDS_PER_LOG_ROW} AND bool_or(was_running) <> bool_or(is_running);
            IF FOUND THEN RETURN NULL; END IF;
            {body}"""
    elif event == "truncate":
        body = f"{log} VALUES ('{EVERY_JOB}', true);"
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
    removes = _removes_tags(table, event)
    keys = "json_array(coalesce(OLD.key, ''))" if removes else "NULL"
    return [
        f"""CREATE TRIGGER {_name(table, event)} AFTER {event} ON backwave_{table}
        {f"WHEN {differs}" if event == "update" else ""}
        BEGIN INSERT INTO backwave_index_log (job_ids, tags_removed, removed_keys)
        VALUES ({ids}, {removes}, {keys}); END"""
    ]
