"""Detects unapplied migrations, so that commands can say so and not show a database error."""

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.migrations.executor import MigrationExecutor


def migration_advice() -> str | None:
    """What to do about unapplied migrations, if there are any."""
    if _is_behind(DEFAULT_DB_ALIAS):
        return "The database is not migrated. Run: backwave-dash migrate"
    if "jobs" in connections and _is_behind("jobs", app="backwave"):
        return (
            "The database in BACKWAVE_JOBS_DATABASE_URL lacks migrations of this version of "
            "Backwave. Install the same version in the project that owns it, and migrate there."
        )
    return None


def _is_behind(alias: str, app: str | None = None) -> bool:
    executor = MigrationExecutor(connections[alias])
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes(app)))
