"""What is paused."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jobs.db import sql
from jobs.monitor.values import JobSnapshot


@dataclass(frozen=True, slots=True)
class PauseSnapshot:
    field: str
    """``queue``, ``wire_name`` or ``fair_key``, as in a ``JobQuery``."""
    value: str
    paused_at: datetime


def list_pauses() -> list[PauseSnapshot]:
    """Every paused queue, job type and fair key, the latest first."""
    since, aware = sql.time_as_text("paused_at"), sql.time_zone_setter()
    rows = sql.fetch(f"""
        SELECT 'queue', name, {since} FROM backwave_queue WHERE paused_at IS NOT NULL
        UNION ALL SELECT field, value, {since} FROM backwave_pause""")
    pauses = (PauseSnapshot(field, value, aware(time)) for field, value, time in rows)
    return sorted(pauses, key=lambda pause: pause.paused_at, reverse=True)


def pauses_of(job: JobSnapshot, pauses: Sequence[PauseSnapshot]) -> list[PauseSnapshot]:
    return [pause for pause in pauses if getattr(job, pause.field) == pause.value]
