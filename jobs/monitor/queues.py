"""Queues and the workers that serve them."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import fields
from datetime import datetime, timedelta

from jobs.core.query import JobQuery
from jobs.core.states import Engine, JobPhase, JobState
from jobs.db import reading, sql
from jobs.models import Attempt, CeleryWorker, Job, Worker
from jobs.monitor.facets import get_field_facet
from jobs.monitor.stalls import paused_queues
from jobs.monitor.values import ExecutorSnapshot, QueueSnapshot, WorkerSnapshot

THROUGHPUT_WINDOW = timedelta(minutes=5)


def has_live_worker() -> bool:
    """Whether any maintenance loop runs: every worker has one."""
    return Worker.objects.filter(expires_at__gt=reading.now()).exists()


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
        paused = paused_queues()
        live = Worker.objects.filter(expires_at__gt=snapshot.now, concurrency__gt=0)
        served = [set(names) for names in live.values_list("queues", flat=True)]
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
    """The earliest due time per queue and engine, each from one lookup in the claim's index."""
    found = sql.fetch(
        f"""
        SELECT (
            SELECT id FROM backwave_job
            WHERE state = 'scheduled' AND engine = engines.value AND queue = queues.value
            ORDER BY due_at, id LIMIT 1
        ) FROM {sql.text_table()} AS queues, {sql.text_table()} AS engines
        """,
        [json.dumps([*queues]), json.dumps([*Engine])],
    )
    first = Job.objects.filter(id__in=[id for (id,) in found if id is not None])
    oldest: defaultdict[str, dict[str, datetime]] = defaultdict(dict)
    for queue, engine, due_at in first.values_list("queue", "engine", "due_at"):
        if due_at <= now:
            oldest[queue][engine] = due_at
    return oldest
