"""The ids that another engine gave to our jobs."""

from jobs.core.tags import checked_text
from jobs.models import CeleryTask
from jobs.models.celery import MAX_TASK_ID_LENGTH
from jobs.monitor.listing import checked_id


def find_job_id(task_id: str) -> int | None:
    """The job with this Celery id. If several share it, as a replacement does, the newest."""
    try:
        checked_text(task_id, "A task id", MAX_TASK_ID_LENGTH)
    except ValueError:
        return None
    for spelling in dict.fromkeys((task_id, task_id.lower(), task_id.upper())):
        found = CeleryTask.objects.filter(task_id=spelling).order_by("-id")
        if job_id := found.values_list("job_id", flat=True).first():
            return job_id
    return None


def list_external_ids(job_id: int) -> list[str]:
    """Every Celery id of a job, oldest first. A job of our own engine has none."""
    tasks = CeleryTask.objects.filter(job_id=checked_id(job_id)).order_by("id")
    return list(tasks.values_list("task_id", flat=True))
