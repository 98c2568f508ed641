"""Writing a batch of reports in one transaction: lock, read, apply, write what changed."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jobs import lifecycle
from jobs.fields import STATE_COLUMNS
from jobs.lifecycle import JobRow
from jobs.query import Engine, JobState
from jobs.store.celery import transaction
from jobs.store.celery.applying import apply
from jobs.store.celery.reports import Description, Receipt, Renewed, Report, Started, TaskKey
from jobs.store.celery.rows import Clock, LockedJob, LockedTask, StoredRun
from jobs.store.sql import CLEAR_OUTPUT, Row


@dataclass(frozen=True, slots=True)
class WriteResult:
    receipts: dict[str, Receipt]
    """By the token of each run that started or was renewed."""
    dead_letters: list[int]


def write_reports(reports: Sequence[Report]) -> WriteResult:
    """Apply the reports in their order. Recording a batch again changes nothing."""
    with transaction.begin() as database:
        locked = _ReportWriter(*database.read(list({report.key.task_id for report in reports})))
        for report in reports:
            locked.apply(report)
        if locked.created:
            locked.number_new_jobs(database.insert_jobs(locked.new_jobs()))
        database.commit(locked.changes())
    receipts = {
        report.run.token: receipt
        for report in reports
        if isinstance(report, Started | Renewed)
        and (task := locked.tasks.get(report.key))
        and (receipt := task.receipt(report.run))
    }
    return WriteResult(receipts, locked.dead_letters())


class _ReportWriter:
    def __init__(self, now: datetime, rows: list[Row]) -> None:
        self.clock = Clock(now, time.monotonic())
        self.tasks: dict[TaskKey, LockedTask] = {}
        self.jobs: dict[int, LockedJob] = {}
        self.created: dict[TaskKey, Description] = {}
        self.stored_tasks = {TaskKey(row["task_id"], row["nesting"]): row for row in rows}
        self.stored_jobs = {row["job_id"]: row for row in rows}
        for id, row in self.stored_jobs.items():
            self.jobs[id] = LockedJob(id, JobRow(**{name: row[name] for name in STATE_COLUMNS}))
        for key, row in self.stored_tasks.items():
            self.tasks[key] = LockedTask(
                job=self.jobs[row["job_id"]],
                superseded=row["superseded"],
                declared=row["declared"],
                revoking=row["revoking"],
                expires_at=row["expires_at"],
                runs=[StoredRun(*run) for run in json.loads(row["runs"])],
            )

    def apply(self, report: Report) -> None:
        if report.key not in self.tasks and report.describe:
            self._create(report, report.describe())
        if task := self.tasks.get(report.key):
            apply(task, report, self.clock)

    def new_jobs(self) -> list[Row]:
        return [
            {
                "engine": Engine.CELERY.value,
                "wire_name": new.wire_name,
                "queue": new.queue,
                "payload": new.payload,
                "output": self.tasks[key].job.output,
                **vars(self.tasks[key].job.row),
            }
            for key, new in self.created.items()
        ]

    def number_new_jobs(self, ids: list[int]) -> None:
        for key, id in zip(self.created, ids, strict=True):
            self.jobs[id] = self.tasks[key].job
            self.jobs[id].id = id

    def changes(self) -> transaction.Changes:
        jobs = self.jobs.values()
        return transaction.Changes(
            jobs=[
                {"id": id, "output": _new_output(self.jobs[id]), **vars(self.jobs[id].row)}
                for id, stored in self.stored_jobs.items()
                if _differs(
                    {name: getattr(self.jobs[id].row, name) for name in STATE_COLUMNS}, stored
                )
            ],
            tasks=[
                {"id": stored["id"], **row}
                for key, stored in self.stored_tasks.items()
                if _differs(row := _task_row(self.tasks[key]), stored)
            ],
            new_tasks=[_new_task(key, self.tasks[key], new) for key, new in self.created.items()],
            attempts=[
                {"job_id": job.id, "number": number, **vars(attempt)}
                for job in jobs
                for number, attempt in job.attempts.items()
            ],
            tags=[
                {"job_id": job.id, "key": tag.key, "value": tag.value}
                for job in jobs
                for tag in job.tags
            ],
        )

    def dead_letters(self) -> list[int]:
        dead = JobState.DEAD_LETTERED
        return [
            id
            for id, job in self.jobs.items()
            if job.row.state == dead and self.stored_jobs.get(id, {}).get("state") != dead
        ]

    def _create(self, report: Report, description: Description) -> None:
        run = getattr(report, "run", None)
        at = self.clock.at(run.started if run else report.at)
        row = lifecycle.enqueued(at, description.eta or at, max_attempts=1)
        job = LockedJob(0, row, tags=set(description.tags))
        self.tasks[report.key] = LockedTask(job, expires_at=description.expires)
        self.created[report.key] = description


def _differs(row: Row, stored: Row) -> bool:
    return any(stored[name] != value for name, value in row.items())


def _new_output(job: LockedJob) -> str | None:
    # A late report on an earlier run must leave the output of the success as it is.
    return (job.output or CLEAR_OUTPUT) if job.has_just_succeeded else None


def _task_row(task: LockedTask) -> Row:
    runs = [list(vars(run).values()) for run in task.runs]
    return {
        "declared": task.declared,
        "revoking": task.revoking,
        "expires_at": task.expires_at,
        "runs": json.dumps(runs, separators=(",", ":")),
    }


def _new_task(key: TaskKey, task: LockedTask, new: Description) -> Row:
    return {
        "job_id": task.job.id,
        "task_id": key.task_id,
        "nesting": key.nesting,
        "superseded": False,
        "obstacle": new.obstacle and new.obstacle.value,
        "later_tags": new.later_tags,
        "message": new.message,
        **_task_row(task),
    }
