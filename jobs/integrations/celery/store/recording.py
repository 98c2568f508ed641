"""Writing a batch of reports in one transaction: lock, read, apply, write what changed.

The functions at the end make the rows. Their keys are the columns that are written.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jobs import db
from jobs.core import lifecycle
from jobs.core.fields import STATE_COLUMNS
from jobs.core.lifecycle import JobRow
from jobs.core.states import Engine, JobState
from jobs.db import sql
from jobs.integrations.celery.store import statements
from jobs.integrations.celery.store.applying import apply
from jobs.integrations.celery.store.matching import find_task, is_of_erased
from jobs.integrations.celery.store.reports import (
    Description,
    Overdue,
    Receipt,
    Renewed,
    Report,
    Started,
    TaskRef,
    TaskRun,
)
from jobs.integrations.celery.store.rows import (
    Clock,
    Fingerprints,
    LockedJob,
    LockedTask,
    StoredRun,
)
from jobs.integrations.celery.store.statements import CLEAR_OUTPUT, insert, update
from jobs.store import get_store
from jobs.store.erase import settle
from jobs.store.failures import Cause, find_new, register
from jobs.store.statements import Call, Row


@dataclass(frozen=True, slots=True)
class WriteResult:
    receipts: dict[str, Receipt]
    """By the token of each run that started or was renewed."""
    dead_letters: list[int]


class _NewFailures(Exception):
    """Its arguments are the causes that have no record yet."""


def write_reports(reports: Sequence[Report]) -> WriteResult:
    """Apply the reports in their order. Recording a batch again changes nothing."""
    registered: dict[Cause, str] = {}
    while True:
        try:
            return _write(reports, Fingerprints(registered))
        except _NewFailures as new:
            # Registering takes a transaction of its own, and may choose another fingerprint.
            registered |= register(new.args)


def _write(reports: Sequence[Report], fingerprints: Fingerprints) -> WriteResult:
    store, task_ids = get_store(), list({report.ref.task_id for report in reports})
    with db.writing():
        # The read is a statement of its own, so it sees what was committed during the wait.
        *_, rows, erased, [(now,)] = store.run(
            statements.USE_INDEXES.once(),
            statements.lock(task_ids),
            statements.read(task_ids),
            statements.read_erased(task_ids),
            statements.READ_TIME.once(),
        )
        stored = [dict(zip(statements.READ_COLUMNS, row, strict=True)) for row in rows]
        locked = _ReportWriter(sql.time_zone_setter()(now), stored, fingerprints)
        for report in reports:
            locked.apply(report, may_create=not is_of_erased(report, erased))
        if new := find_new(fingerprints.assumed):
            raise _NewFailures(*new)
        (ids,) = store.run(insert("backwave_job", locked.new_jobs(), "RETURNING id"))
        # They are numbered in the order given, but may be returned in any.
        locked.number_new_jobs(sorted(id for (id,) in ids))
        store.run(*locked.writes())
        store.time_jobs(locked.ids_to_time())
        changed = locked.new_states()
        if blanked := [id for *_, id in erased if id in locked.jobs]:
            settle(blanked)
    receipts = {run.token: receipt for task, run in locked.runs if (receipt := task.receipt(run))}
    dead_letters = [id for id, state in changed.items() if state is JobState.DEAD_LETTERED]
    return WriteResult(receipts, dead_letters)


class _ReportWriter:
    def __init__(self, now: datetime, rows: list[Row], fingerprints: Fingerprints) -> None:
        self.fingerprints = fingerprints
        self.clock = Clock(now, time.monotonic())
        self.tasks: defaultdict[TaskRef, list[LockedTask]] = defaultdict(list)
        self.jobs: dict[int, LockedJob] = {}
        self.stored: list[tuple[LockedTask, Row]] = []
        self.created: list[tuple[TaskRef, LockedTask, Description]] = []
        self.runs: list[tuple[LockedTask, TaskRun]] = []
        self.stored_jobs = {row["job_id"]: row for row in rows}
        for id, row in self.stored_jobs.items():
            state = JobRow(**{name: row[name] for name in STATE_COLUMNS})
            self.jobs[id] = LockedJob(id, state, row["wire_name"], fingerprints)
        for row in sorted(rows, key=lambda row: row["id"]):
            task = LockedTask(
                job=self.jobs[row["job_id"]],
                id=row["id"],
                publication=row["publication"],
                superseded=row["superseded"],
                declared=row["declared"],
                revoking=row["revoking"],
                expires_at=row["expires_at"],
                runs=[StoredRun(*run) for run in json.loads(row["runs"])],
            )
            self.tasks[TaskRef(row["task_id"], row["nesting"])].append(task)
            self.stored.append((task, row))

    def apply(self, report: Report, *, may_create: bool) -> None:
        candidates = self.tasks[report.ref]
        if isinstance(report, Overdue):
            for candidate in candidates:
                apply(candidate, report, self.clock)
        elif task := find_task(report, candidates) or (may_create and self._create(report)):
            apply(task, report, self.clock)
            if isinstance(report, Started | Renewed):
                self.runs.append((task, report.run))

    def new_jobs(self) -> list[Row]:
        return [_new_job(task.job, new) for _, task, new in self.created]

    def number_new_jobs(self, ids: list[int]) -> None:
        for (_, task, _), id in zip(self.created, ids, strict=True):
            self.jobs[id], task.job.id = task.job, id

    def writes(self) -> list[Call]:
        jobs = [
            {"id": id, "output": _new_output(self.jobs[id]), **row}
            for id, stored in self.stored_jobs.items()
            if _differs(row := _job_row(self.jobs[id]), stored)
        ]
        tasks = [
            {"id": task.id, **row}
            for task, stored in self.stored
            if _differs(row := _task_row(task), stored)
        ]
        attempts = [
            {"job_id": job.id, "number": number, **vars(attempt)}
            for job in self.jobs.values()
            for number, attempt in job.attempts.items()
        ]
        progress = [
            {"job_id": job.id, "number": number, "progress_done": done, "progress_total": total}
            for job in self.jobs.values()
            for number, (done, total) in job.progress.items()
        ]
        logs = [
            {"job_id": job.id, "number": number, "log": log}
            for job in self.jobs.values()
            for number, log in job.logs.items()
        ]
        tags = [
            {"job_id": job.id, "key": tag.key, "value": tag.value}
            for job in self.jobs.values()
            for tag in job.tags
        ]
        releases = [
            {"name": row["release"], "started_at": row["started_at"]}
            for row in attempts
            if row["release"]
        ]
        return [
            update("backwave_job", jobs),
            update("backwave_celerytask", tasks),
            insert("backwave_celerytask", [_new_task(*created) for created in self.created]),
            statements.upsert_attempts(attempts),
            update("backwave_attempt", progress, key=("job_id", "number")),
            update("backwave_attempt", logs, key=("job_id", "number")),
            insert("backwave_release", releases[:1], "ON CONFLICT DO NOTHING"),
            insert("backwave_tag", tags, "ON CONFLICT DO NOTHING"),
        ]

    def ids_to_time(self) -> list[int]:
        return [
            id
            for id, job in self.jobs.items()
            if any(attempt.outcome or attempt.release for attempt in job.attempts.values())
        ]

    def new_states(self) -> dict[int, JobState]:
        return {
            id: JobState(job.row.state)
            for id, job in self.jobs.items()
            if job.row.state != self.stored_jobs.get(id, {}).get("state")
        }

    def _create(self, report: Report) -> LockedTask | None:
        if not report.describe:
            return None
        new, run = report.describe(), getattr(report, "run", None)
        at = self.clock.at(run.started if run else report.at)
        row = lifecycle.enqueued(at, new.eta or at, max_attempts=1)
        job = LockedJob(0, row, new.wire_name, self.fingerprints, tags=set(new.tags))
        task = LockedTask(
            job, publication=report.publication, description=new, expires_at=new.expires
        )
        self.tasks[report.ref].append(task)
        self.created.append((report.ref, task, new))
        return task


def _differs(row: Row, stored: Row) -> bool:
    return any(stored[name] != value for name, value in row.items())


def _new_output(job: LockedJob) -> str | None:
    # A late report on an earlier run must leave the output of the success as it is.
    return (job.output or CLEAR_OUTPUT) if job.has_just_succeeded else None


def _job_row(job: LockedJob) -> Row:
    return {name: getattr(job.row, name) for name in STATE_COLUMNS}


def _new_job(job: LockedJob, new: Description) -> Row:
    return {
        "engine": Engine.CELERY.value,
        "wire_name": new.wire_name,
        "queue": new.queue,
        "payload": new.payload,
        "output": job.output,
        "parent_id": new.parent_id,
        **_job_row(job),
    }


def _task_row(task: LockedTask) -> Row:
    runs = [list(vars(run).values()) for run in task.runs]
    return {
        "declared": task.declared,
        "revoking": task.revoking,
        "expires_at": task.expires_at,
        "runs": json.dumps(runs, separators=(",", ":")),
    }


def _new_task(ref: TaskRef, task: LockedTask, new: Description) -> Row:
    return {
        "job_id": task.job.id,
        "task_id": ref.task_id,
        "nesting": ref.nesting,
        "publication": task.publication,
        "superseded": False,
        "obstacle": new.obstacle and new.obstacle.value,
        "later_tags": new.later_tags,
        "message": new.message,
        **_task_row(task),
    }
