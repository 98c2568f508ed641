"""Where the index stands: its latest version, its triggers and its log."""

import json
from dataclasses import dataclass

from jobs.db import sql
from jobs.index import triggers

# Past either, reading the logged jobs would cost more than plain SQL: about 100,000 ids.
MAX_LOG_ROWS = 100_000
MAX_LOG_TEXT = 800_000


@dataclass(frozen=True, slots=True)
class Status:
    version: int
    unbuilt_from: int | None
    identifiers: frozenset[str]
    oldest_version: int
    has_triggers: bool
    log: str | None
    """The logged ids, with repeats. ``None`` if they are too many to read."""
    tags_removed: bool
    """Whether any of them may have lost a tag."""

    @property
    def is_sound(self) -> bool:
        """False if changes may have gone unlogged, which only starting over mends."""
        return self.has_triggers and triggers.EVERY_JOB not in (self.log or "")

    @property
    def is_usable(self) -> bool:
        return self.is_sound and self.unbuilt_from is None and self.log is not None


def read_status() -> Status | None:
    """One statement, so that the version and the log agree at any isolation level."""
    rows = sql.fetch(f"""
        SELECT version, unbuilt_from, identifiers,
            (SELECT min(version) FROM backwave_index_version),
            {triggers.all_in_place()}, ids, removals
        FROM (SELECT * FROM backwave_index_version ORDER BY version DESC LIMIT 1) AS latest, (
            SELECT count(*) FILTER (WHERE tags_removed) AS removals,
                CASE WHEN count(*) = 0 THEN ''
                    WHEN count(*) <= {MAX_LOG_ROWS} AND sum(length(job_ids)) <= {MAX_LOG_TEXT}
                    THEN {sql.joined("job_ids")} END AS ids
            FROM (SELECT * FROM backwave_index_log LIMIT {MAX_LOG_ROWS + 1}) AS log
        ) AS logged
    """)
    if not rows:
        return None
    version, unbuilt_from, identifiers, oldest, has_triggers, log, removals = rows[0]
    keys = frozenset(json.loads(identifiers))
    return Status(version, unbuilt_from, keys, oldest, bool(has_triggers), log, bool(removals))
