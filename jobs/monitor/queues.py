"""Queues and the workers that serve them."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import fields
from datetime import datetime, timedelta

from jobs.core.query import JobQuery
from jobs.core.states import NOT_HOLDS, Engine, JobPhase, JobState
from jobs.db import reading, sql
from jobs.models import Attempt, CeleryWorker, Job, Worker
from jobs.models.job import WAITING_SINCE
from jobs.monitor.facets import get_field_facet
from jobs.monitor.pauses import list_pauses
from jobs.monitor.values import ExecutorSnapshot, QueueSnapshot, WorkerSnapshot

THROUGHPUT_WINDOW = timedelta(minutes=5)


def has_live_worker() -> bool:
    """Whether any maintenance loop runs: every worker has one."""
    return Worker.objects.filter(expires_at__gt=reading.now()).exists()


def is_served(queue: str) -> bool:
    """Whether one of our live workers runs its jobs."""
    return any(queue in names or not names for names in _served(reading.now()))


def _served(now: datetime) -> list[set[str]]:
    live = Worker.objects.filter(expires_at__gt=now, concurrency__gt=0)
    return [set(names) for names in live.values_list("queues", flat=True)]


def list_workers(*, engine: Engine | str = Engine.BACKWAVE) -> list[WorkerSnapshot]:
    """One engine's live workers, by name, with the ids of the jobs that they are running."""
    engine = Engine(engine)
    with reading.snapshot() as snapshot:
        running = defaultdict(list)
        jobs = Job.objects.filter(state=JobState.RUNNING.value, engine=str(engine)).values("id")
        attempts = Attempt.objects.filter(job_id__in=jobs, outcome=None)
        for name, job_id in attempts.order_by("job_id").values_list("worker", "job_id"):
            running[name].append(job_id)
            if engine == Engine.CELERY:
                # A pool's child adds its process id to its worker's name.
                running[name.rpartition(":")[0]].append(job_id)
        if engine == Engine.CELERY:
            theirs = CeleryWorker.objects.filter(expires_at__gt=snapshot.now).order_by("name")
            return [_describe_celery(worker, running[worker.name]) for worker in theirs]
        live = Worker.objects.filter(expires_at__gt=snapshot.now).order_by("name")
        return [_describe_worker(worker, running[worker.name]) for worker in live]


def _describe_celery(row: CeleryWorker, running: list[int]) -> WorkerSnapshot:
    return WorkerSnapshot(
        *(row.name, row.queues, row.concurrency, row.started_at, row.seen_at, running),
        stopping=row.stopping,
        engine=Engine.CELERY,
    )


def _describe_worker(row: Worker, running: list[int]) -> WorkerSnapshot:
    # A later version's worker may report more about its executors.
    names = [field.name for field in fields(ExecutorSnapshot)]
    return WorkerSnapshot(
        *(row.name, row.queues, row.concurrency, row.started_at, row.seen_at, running),
        executors=[ExecutorSnapshot(*map(each.get, names)) for each in row.status["executors"]],
        memory=row.status["memory"],
        stopping=row.status["stopping"],
    )


def list_queues() -> list[QueueSnapshot]:
    """Every queue that holds a job, is paused or is named by a live worker, by name."""

    def per_queue(query: JobQuery) -> defaultdict[str, int]:
        return defaultdict(int, {f.value: f.count for f in get_field_facet("queue", query)})

    with reading.snapshot() as snapshot:
        since = (snapshot.now - THROUGHPUT_WINDOW).replace(microsecond=0)
        due, later, retrying, held = (per_queue(JobQuery(phase=phase)) for phase in JobPhase)
        running = per_queue(JobQuery(state=JobState.RUNNING))
        finished = per_queue(JobQuery(finished_since=since))
        paused = {each.value: each.paused_at for each in list_pauses() if each.field == "queue"}
        served = _served(snapshot.now)
        oldest = _oldest_due({*due, *retrying}, snapshot.now)
        ours, theirs = (per_queue(JobQuery(engine=e)) for e in (Engine.BACKWAVE, Engine.CELERY))
        celery_workers = _celery_workers_per_queue(snapshot.now)
        celery_queues = {*theirs, *celery_workers}
        queues = []
        for name in sorted({*ours, *celery_queues, *paused}.union(*served)):
            is_ours = name in ours or name not in celery_queues
            workers = sum(name in names if names else is_ours for names in served)
            queues.append(
                QueueSnapshot(
                    name=name,
                    paused_at=paused.get(name),
                    due=due[name],
                    later=later[name],
                    retrying=retrying[name],
                    held=held[name],
                    running=running[name],
                    oldest_due_at=min(oldest[name].values(), default=None),
                    finished_since=since,
                    finished=finished[name],
                    workers=workers,
                    unserved=Engine.BACKWAVE in oldest[name] and not workers,
                    celery_workers=celery_workers[name] if name in celery_queues else None,
                    celery_unserved=Engine.CELERY in oldest[name] and not celery_workers[name],
                )
            )
    return queues


def _celery_workers_per_queue(now: datetime) -> Counter[str]:
    live = CeleryWorker.objects.filter(expires_at__gt=now, stopping=False)
    return Counter(name for names in live.values_list("queues", flat=True) for name in names)


def _oldest_due(queues: Collection[str], now: datetime) -> defaultdict[str, dict[str, datetime]]:
    """Since when a job has waited longest, per queue and engine, from a few index lookups."""
    table = sql.text_table()
    found = sql.fetch(
        f"""
        SELECT (
            SELECT id FROM backwave_job WHERE state = 'scheduled' AND engine = engines.value
                AND queue = queues.value AND waits_for = waits.value
            ORDER BY coalesce(freed_at, due_at) LIMIT 1
        ) FROM {table} AS queues, {table} AS engines, {table} AS waits
        """,
        [json.dumps([*each]) for each in (queues, Engine, NOT_HOLDS)],
    )
    first = Job.objects.filter(id__in=[id for (id,) in found if id is not None])
    oldest: defaultdict[str, dict[str, datetime]] = defaultdict(dict)
    for queue, engine, since in first.values_list("queue", "engine", WAITING_SINCE):
        if since <= now:
            oldest[queue][engine] = min(since, oldest[queue].get(engine, since))
    return oldest
