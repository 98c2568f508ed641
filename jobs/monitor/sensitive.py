"""The only read of payloads, output and error text."""

from typing import Any

from jobs.encoding import decode
from jobs.errors import UndecryptableData
from jobs.models import Attempt, Job
from jobs.monitor.listing import checked_id
from jobs.monitor.snapshots import AttemptError, SensitiveData


def get_sensitive_data(id: int) -> SensitiveData | None:
    """Decrypt one job's data, or return ``None`` if there is no such job.

    This checks no permission: a caller that shows the result to someone must.
    """
    row = Job.objects.filter(id=checked_id(id)).values_list("_payload", "_output").first()
    if row is None:
        return None
    unreadable = []

    def decrypted(stored: str | None, what: str) -> Any:
        try:
            return stored and decode(stored)
        except UndecryptableData as error:
            unreadable.append(f"{what} cannot be read. {error}")
            return None

    payload, output = decrypted(row[0], "The payload"), decrypted(row[1], "The output")
    failed = Attempt.objects.filter(job_id=id, _error__isnull=False).order_by("number")
    errors = [
        AttemptError(number, error["message"], error["traceback"])
        for number, stored in failed.values_list("number", "_error")
        if (error := decrypted(stored, f"The error of attempt {number}"))
    ]
    return SensitiveData(payload, output, errors, unreadable)
