"""The state of the index: its latest version, its format, its triggers and its log."""

import json
from dataclasses import dataclass

from jobs.core.fields import INDEX_FORMAT
from jobs.db import sql
from jobs.index import triggers

# Past either, reading the logged jobs would cost more than plain SQL: about 100,000 ids.
MAX_LOG_ROWS = 100_000
MAX_LOG_TEXT = 800_000


@dataclass(frozen=True, slots=True)
class Status:
    version: int
    format: str | None
    """Of the latest version. A process folds only onto its own format, so older ones agree."""
    unbuilt_from: int | None
    merged_below: int
    """The blocks before this one store their tags by segment."""
    identifiers: frozenset[str]
    oldest_version: int
    has_triggers: bool
    log: str | None
    """The logged ids, with repeats. ``None`` if they are too many to read."""
    tags_removed: bool
    """Whether any of them may have lost a tag."""

    @property
    def is_own_format(self) -> bool:
        return self.format == INDEX_FORMAT

    @property
    def needs_rebuild(self) -> bool:
        """True if the bitmaps have another format, or if changes may have gone unlogged."""
        truncated = triggers.EVERY_JOB in (self.log or "")
        return truncated or not (self.is_own_format and self.has_triggers)

    @property
    def is_usable(self) -> bool:
        return not self.needs_rebuild and self.unbuilt_from is None and self.log is not None


def read_status() -> Status | None:
    """``None`` if there is no index.

    One statement reads it all, so that the version and the log agree at any isolation level.
    """
    rows = sql.fetch_unscoped(f"""
        SELECT version, format, unbuilt_from, coalesce(merged_below, 0), identifiers,
            (SELECT min(version) FROM backwave_index_version),
            {triggers.installed_condition()}, ids, removals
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
    *latest, identifiers, oldest, has_triggers, log, removals = rows[0]
    version, format, unbuilt_from, merged_below = latest
    keys = frozenset(json.loads(identifiers))
    return Status(
        version,
        format,
        unbuilt_from,
        merged_below,
        keys,
        oldest,
        bool(has_triggers),
        log,
        bool(removals),
    )
