"""Erasing jobs. One that is running is blanked, and deleted once it has stopped."""

from collections.abc import Collection
from datetime import timedelta

from jobs import db
from jobs.codec.crypto import seal
from jobs.core.limit import digest
from jobs.core.states import JobState
from jobs.models import Attempt, CeleryTask, Erasure, Job, Tag
from jobs.store import actions, leaving
from jobs.store.prune import delete_jobs

REMEMBERED = timedelta(days=30)
"""For this long, nothing that a running job or a Celery task reports or enqueues is stored."""


def erase(jobs: Collection[actions.JobStatus]) -> None:
    """The caller has locked them."""
    if not jobs:
        return
    now, by_id = db.now(), {job.id: job for job in jobs}
    running = [job.id for job in jobs if job.state == JobState.RUNNING]
    marks = [Erasure(job_id=id, is_running=True, expires_at=now + REMEMBERED) for id in running]
    tasks = CeleryTask.objects.filter(job__in=by_id)
    for id, task_id, publication, is_revoking in tasks.values_list(
        "job", "task_id", "publication", "revoking"
    ):
        marks.append(
            Erasure(
                job_id=id,
                task_digest=digest(task_id),
                publication=publication,
                revoking=task_id if is_revoking else None,
                # Its message stays in the broker until it is due.
                expires_at=min(max(by_id[id].due_at, now), now + 100 * REMEMBERED) + REMEMBERED,
            )
        )
    Erasure.objects.bulk_create(marks)
    leaving.leave(by_id, is_erasure=True)
    _blank(running)
    delete_jobs(by_id.keys() - running)


def settle(ids: Collection[int]) -> None:
    """After a write to jobs that were erased while they ran. The caller has locked them."""
    still = Job.objects.filter(id__in=ids, state=JobState.RUNNING.value)
    _blank(running := list(still.values_list("id", flat=True)))
    delete_jobs(stopped := {*ids} - {*running})
    Erasure.objects.filter(job_id__in=stopped).update(is_running=False)


def delete_stopped() -> None:
    """Also forgets the erasures that are old enough."""
    marks, now = Erasure.objects.filter(is_running=True), db.now()
    if ids := list(marks.values_list("job_id", flat=True)):
        with db.writing():
            jobs = Job.objects.filter(id__in=ids)
            gone = {*ids} - {*jobs.values_list("id", flat=True)}
            stopped = jobs.exclude(state=JobState.RUNNING.value).values_list("id", flat=True)
            settle([*gone, *stopped.select_for_update(skip_locked=True)])
    if (old := Erasure.objects.filter(is_running=False, expires_at__lt=now)).exists():
        with db.writing():
            old.delete()


def _blank(ids: Collection[int]) -> None:
    if not ids:
        return
    Job.objects.filter(id__in=ids).update(
        _payload=seal("null"), _output=None, cancel_requested=True
    )
    sealed = dict.fromkeys(("_error", "_log", "_payload"))
    Attempt.objects.filter(job__in=ids).update(is_erased=True, warnings="", **sealed)
    CeleryTask.objects.filter(job__in=ids).update(_message=None, later_tags=None)
    Tag.objects.filter(job__in=ids).delete()
