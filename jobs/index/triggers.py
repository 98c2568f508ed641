"""The triggers that log changed jobs, in the transaction that changes them.

So no writer knows of the index, and a change made by hand is seen too. Triggers are installed in
the transaction that starts a build, so the index's format is also theirs.

A trigger logs an id even if it is logged already, since a fold may be about to delete that row.
"""

from dataclasses import dataclass

from jobs import db
from jobs.core.fields import INDEXED_COLUMNS
from jobs.db import sql

EVERY_JOB = "*"
# A large statement is logged in several rows, so that no fold has to take all of it at once.
IDS_PER_LOG_ROW = 2**16

# The first column is the job's id. A lease renewal changes none of these, and so logs nothing.
_WATCHED = {"job": ["id", *INDEXED_COLUMNS], "tag": ["job_id", "key", "value"]}


@dataclass(frozen=True, slots=True)
class _Trigger:
    table: str
    event: str

    @property
    def name(self) -> str:
        return f"backwave_log_{self.table}_{self.event}"

    @property
    def removes_tags(self) -> bool:
        return self.table == "tag" and self.event != "insert"


class _Postgres:
    """Statement-level triggers, each with a function. Row-level ones would slow batches down."""

    triggers = tuple(
        _Trigger(table, event)
        for table in _WATCHED
        for event in ("insert", "update", "delete", "truncate")
    )
    # The log table's name with its schema. A session may have no search path, as in a restore.
    _log_table = (
        "(pg_identify_object('pg_class'::regclass, 'backwave_index_log'::regclass, 0)).identity"
    )
    _on_our_tables = """pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE tgrelid IN ('backwave_job'::regclass, 'backwave_tag'::regclass)"""
    # After the schema is renamed, the functions name a table that is no longer there.
    working = f"""SELECT tgname AS name FROM {_on_our_tables}
        AND tgenabled <> 'D' AND strpos(prosrc, 'INTO ' || (SELECT {_log_table})) > 0"""
    logging = f"SELECT tgname FROM {_on_our_tables} AND strpos(prosrc, 'backwave_index_log') > 0"
    drop = "DROP FUNCTION IF EXISTS {} CASCADE"

    def create(self, trigger: _Trigger) -> None:
        name, table, event = trigger.name, trigger.table, trigger.event
        referencing = {
            "insert": "REFERENCING NEW TABLE AS rows",
            "update": "REFERENCING OLD TABLE AS before NEW TABLE AS after",
            "delete": "REFERENCING OLD TABLE AS rows",
            "truncate": "",
        }[event]
        ((log_table,),) = sql.fetch_unscoped(f"SELECT {self._log_table}")
        sql.execute(f"""CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {self._body(trigger, log_table)} RETURN NULL; END $$""")
        sql.execute(f"""CREATE OR REPLACE TRIGGER {name} AFTER {event} ON backwave_{table}
            {referencing} FOR EACH STATEMENT EXECUTE FUNCTION {name}()""")

    def _body(self, trigger: _Trigger, log_table: str) -> str:
        id, listed = _WATCHED[trigger.table][0], ", ".join(_WATCHED[trigger.table])
        log = f"INSERT INTO {log_table} (job_ids, tags_removed, removed_keys)"
        ids = f"array_to_string(array_agg(DISTINCT {id}), ',')"
        keys = "json_agg(DISTINCT coalesce(key, ''))::text" if trigger.removes_tags else "NULL"
        # Not a join: plans are cached, and a nested loop chosen for one row is slow on thousands.
        updated = f"""(
            SELECT * FROM (SELECT {listed} FROM before UNION ALL SELECT {listed} FROM after)
            AS versions GROUP BY {listed} HAVING count(*) = 1) AS rows"""
        in_parts = f"""
            {log} SELECT {ids}, {trigger.removes_tags}, {keys}
            FROM {updated if trigger.event == "update" else "rows"}
            GROUP BY {id} / {IDS_PER_LOG_ROW};"""
        match trigger.table, trigger.event:
            case _, "truncate":
                return f"{log} VALUES ('{EVERY_JOB}', true, NULL);"
            case _, "insert":
                # A small insert skips that GROUP BY, which would cost more than the insert itself.
                return f"""
                    {log} SELECT {ids}, false, NULL
                    FROM (SELECT {id} FROM rows LIMIT {IDS_PER_LOG_ROW + 1}) AS ids
                    HAVING count(*) BETWEEN 1 AND {IDS_PER_LOG_ROW};
                    IF FOUND THEN RETURN NULL; END IF;
                    IF EXISTS (SELECT FROM rows) THEN {in_parts} END IF;"""
            case "job", "update":
                # A worker's statements start or end attempts, and so change every row that they
                # touch. Logging them all costs less than comparing their columns.
                return f"""
                    {log} SELECT {ids}, false, NULL FROM (
                        SELECT id, state = 'running' AS was_running, false AS is_running FROM before
                        UNION ALL SELECT id, false, state = 'running' FROM after
                        LIMIT {IDS_PER_LOG_ROW + 1}
                    ) AS versions HAVING count(*) <= {IDS_PER_LOG_ROW}
                        AND bool_or(was_running) <> bool_or(is_running);
                    IF FOUND THEN RETURN NULL; END IF;
                    {in_parts}"""
        return in_parts


class _Sqlite:
    triggers = tuple(
        _Trigger(table, event) for table in _WATCHED for event in ("insert", "update", "delete")
    )
    working = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
    logging = f"{working} AND instr(sql, 'backwave_index_log')"
    drop = "DROP TRIGGER IF EXISTS {}"

    def create(self, trigger: _Trigger) -> None:
        columns = _WATCHED[trigger.table]
        old, new = f"OLD.{columns[0]}", f"NEW.{columns[0]}"
        differs = " OR ".join(f"OLD.{column} IS NOT NEW.{column}" for column in columns)
        when, ids = {
            "insert": ("", new),
            "update": (f"WHEN {differs}", f"iif({old} = {new}, {new}, {old} || ',' || {new})"),
            "delete": ("", old),
        }[trigger.event]
        keys = "json_array(coalesce(OLD.key, ''))" if trigger.removes_tags else "NULL"
        sql.execute(self.drop.format(trigger.name))
        sql.execute(f"""
            CREATE TRIGGER {trigger.name} AFTER {trigger.event} ON backwave_{trigger.table} {when}
            BEGIN INSERT INTO backwave_index_log (job_ids, tags_removed, removed_keys)
            VALUES ({ids}, {trigger.removes_tags}, {keys}); END""")


def installed_condition() -> str:
    """An SQL condition: every trigger is installed and logs."""
    names = [f"'{name}'" for name in _names()]
    return f"""(SELECT count(*) = {len(names)} FROM ({_dialect().working}) AS working
        WHERE name IN ({", ".join(names)}))"""


def install() -> None:
    """On PostgreSQL this waits for open writers, so no change goes both unlogged and unseen."""
    for trigger in _dialect().triggers:
        _dialect().create(trigger)
    _drop(_of_other_formats())


def remove() -> None:
    # The job table's first, which is the order in which writers lock the tables.
    _drop([*_names(), *_of_other_formats()])


def _dialect() -> _Postgres | _Sqlite:
    return _Postgres() if db.is_postgres() else _Sqlite()


def _names() -> list[str]:
    return [trigger.name for trigger in _dialect().triggers]


def _of_other_formats() -> list[str]:
    """The triggers that write to the log under other names."""
    return [name for (name,) in sql.fetch_unscoped(_dialect().logging) if name not in _names()]


def _drop(names: list[str]) -> None:
    for name in names:
        sql.execute(_dialect().drop.format(db.connection().ops.quote_name(name)))
