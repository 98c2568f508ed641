"""``schedule()``, and checking what it was given."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings

from jobs.client.job_type import JobType
from jobs.conf import MAX_NAME_LENGTH
from jobs.core.tags import checked_text
from jobs.schedules.cron import Cron
from jobs.store.prepared import PreparedJob, dump_order

TAG_KEY = "schedule"


@dataclass(frozen=True, slots=True)
class Declaration:
    """What ``schedule()`` was given. Nothing is checked until Django's system checks run."""

    name: str
    cron: str
    target: Any
    args: Sequence[object] = field(repr=False)
    kwargs: Mapping[str, object] | None = field(repr=False)
    time_zone: str | ZoneInfo | None
    overlap: bool
    place: str

    def columns(self) -> dict[str, Any]:
        checked_text(self.name, "The name", MAX_NAME_LENGTH, ValueError)
        if not isinstance(self.overlap, bool):
            raise TypeError("overlap must be True or False.")
        cron = Cron.parse(
            self.cron, settings.TIME_ZONE if self.time_zone is None else self.time_zone
        )
        # Apart from the caller's context, whose tags and trace are not the schedule's.
        job = Context().run(self._prepare)
        if not isinstance(job.run_after, timedelta):
            raise ValueError("The target's run_after can only be a timedelta.")
        if isinstance(job.order.expires, datetime):
            raise ValueError("The target's expires can only be a timedelta.")
        if job.debounce:
            raise ValueError("The target cannot be debounced.")
        own = [[tag.key, tag.value] for tag in job.tags if tag.key != TAG_KEY]
        return {
            "cron": cron.expression,
            "time_zone": cron.time_zone,
            "overlap": self.overlap,
            "wire_name": job.wire_name,
            "queue": job.queue,
            "delay": job.run_after,
            "max_attempts": job.max_attempts,
            "tags": [*own, [TAG_KEY, self.name]],
            "unique_key": job.unique and job.unique.digest,
            "unique_for": job.unique and job.unique.window,
            "order": dump_order(job.order),
            "_payload": job.payload,
        }

    def _prepare(self) -> PreparedJob:
        args, kwargs = self.args, {} if self.kwargs is None else self.kwargs
        if not isinstance(args, list | tuple):
            raise TypeError(f"args must be a list or a tuple, not {type(args).__name__}.")
        if not (isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)):
            raise TypeError("kwargs must be a mapping whose keys are strings.")
        if isinstance(self.target, JobType):
            return self.target.prepare(*args, **kwargs)
        backend = self.target.get_backend() if hasattr(self.target, "get_backend") else None
        if backend is None or not hasattr(backend, "prepare_scheduled"):
            raise TypeError(
                "The target must be a job type, or a task whose backend is "
                "jobs.integrations.tasks.Backend."
            )
        job: PreparedJob = backend.prepare_scheduled(self.target, args, kwargs)
        return job


declared: dict[str, Declaration] = {}
"""The schedules in this process's code."""
_repeated: list[Declaration] = []


def schedule(
    name: str,
    cron: str,
    target: object,
    *,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    time_zone: str | ZoneInfo | None = None,
    overlap: bool = False,
) -> None:
    """Have the workers enqueue ``target``, a job type or a task, at each tick of ``cron``.

    Call it in a module that workers import, such as an app's ``jobs.py``. Unless ``overlap``, a
    tick is skipped while the last job is unfinished. ``time_zone`` defaults to ``TIME_ZONE``.
    """
    caller = sys._getframe(1)
    place = f"{caller.f_globals.get('__name__')}, line {caller.f_lineno}"
    new = Declaration(name, cron, target, args, kwargs, time_zone, overlap, place)
    known = declared.get(str(name))
    # A module that is imported again declares the same at the same place, with a new target.
    if known and _comparable(known) != _comparable(new):
        _repeated.append(new)
    else:
        declared[str(name)] = new


def find_problems() -> Iterator[str]:
    for name, each in declared.items():
        try:
            each.columns()
        except (TypeError, ValueError) as error:
            yield f"The schedule {name!r} ({each.place}): {error}"
    for each in _repeated:
        first = declared[str(each.name)]
        yield f"Two schedules are named {each.name!r}: in {first.place}, and in {each.place}."


def _comparable(declaration: Declaration) -> Declaration:
    names = ("wire_name", "module_path", "queue", "queue_name", "tags")
    return replace(declaration, target=[getattr(declaration.target, name, None) for name in names])
