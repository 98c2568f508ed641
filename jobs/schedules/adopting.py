"""Keeping the schedules' rows in step with the code of the live workers.

While a deploy runs old and new workers side by side, the declaration of the one that started last
counts. All of them fire that row, so they cannot disagree about a tick.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from jobs import db
from jobs.client import registry
from jobs.db.locks import Locked, without_waiting
from jobs.models import Schedule, Worker
from jobs.schedules.cron import Cron
from jobs.schedules.declarations import declared
from jobs.schedules.ticks import cron_of, record_missed
from jobs.store import get_store
from jobs.store.secret import protector

logger = logging.getLogger("jobs.worker")

_refused: set[str] = set()


def adopt(worker: str, *, needs_heartbeat: bool) -> bool:
    """Write each declaration for which this is the newest worker.

    With ``needs_heartbeat`` it does nothing and returns False until the others can see it.
    """
    live = _live_workers()
    if needs_heartbeat and worker not in live:
        return False
    owners = {name: owner for owner, names in live.items() for name in names}
    settled = Schedule.objects.filter(declared_by=worker, next_tick__isnull=False)
    for name in declared.keys() - {*settled.values_list("name", flat=True), *_refused}:
        if worker in live and owners.get(name) != worker:
            continue
        try:
            columns = declared[name].columns()
        except (TypeError, ValueError):
            # The reason may quote an argument.
            logger.error("The schedule %r is invalid. manage.py check says why.", name)
            _refused.add(name)
        else:
            with suppress(Locked):  # It is tried again in the next round.
                _write(name, columns, worker)
    return True


def retire_removed(queues: Sequence[str] | None) -> None:
    """Mark as removed what no live worker declares, so that it has no missed tick if it returns.

    Only a worker that would run the schedule's jobs can tell. Any other may lack its code, and the
    workers that have it may be down.
    """
    if queues is None:
        return
    active = Schedule.objects.filter(next_tick__isnull=False).exclude(name__in=[*declared])
    rows = list(active.values_list("id", "name", "queue", "wire_name", "declared_by"))
    # After the rows, since a worker's heartbeat comes before its declarations.
    still_declared = set().union(*_live_workers().values()) if rows else set()
    for id, name, queue, wire_name, owner in rows:
        would_run = not queues or queue in queues or registry.declared(wire_name)
        if would_run and name not in still_declared:
            with db.writing():
                active.filter(id=id, declared_by=owner).update(next_tick=None, removed_at=db.now())


def lock_or_add(name: str) -> Schedule | None:
    """Lock the row. Until a worker has declared the schedule, this process's code defines it."""
    rows = Schedule.objects.select_for_update().defer(None)
    row = rows.filter(name=name).first()
    if name in declared and not (row and row.declared_by):
        columns = _protected(declared[name].columns())
        return rows.update_or_create(name=name, defaults=columns)[0]
    return row


def _live_workers() -> dict[str, list[str]]:
    """The schedules that each declares, with the newest worker last."""
    live = Worker.objects.filter(expires_at__gt=db.now()).order_by("started_at", "name")
    rows = live.values_list("name", "status")
    return {name: (status or {}).get("schedules", []) for name, status in rows}


def _write(name: str, columns: dict[str, Any], worker: str) -> None:
    with get_store().transaction(), without_waiting():
        columns = _protected(columns)
        row, _ = Schedule.objects.select_for_update().get_or_create(name=name, defaults=columns)
        next_tick = _next_tick(row, Cron(columns["cron"], columns["time_zone"]), db.now())
        Schedule.objects.filter(id=row.id).update(
            **columns, declared_by=worker, next_tick=next_tick, removed_at=None
        )


def _protected(columns: dict[str, Any]) -> dict[str, Any]:
    key = columns["unique_key"]
    return columns | {"unique_key": key and protector()(key)}


def _next_tick(row: Schedule, cron: Cron, now: datetime) -> datetime | None:
    """A new or changed expression starts from now, so it fires for no time that is past."""
    if row.next_tick and cron == cron_of(row):
        return row.next_tick
    if row.next_tick:
        record_missed(row, row.next_tick, before=row.paused_at or now)
    return cron.first_after(now)
