"""One job's payloads, output, error text and logs."""

from collections.abc import Collection
from typing import Any

from jobs.codec.encoding import decode
from jobs.codec.frames import Frame
from jobs.errors import UndecryptableData
from jobs.models import Attempt, Job
from jobs.monitor.listing import checked_id
from jobs.monitor.values import AttemptError, AttemptLog, SensitiveData


def get_permitted_data(id: int, parts: Collection[str]) -> SensitiveData | None:
    """For a user who may see these ``searches.PARTS``."""
    if not (data := parts and get_sensitive_data(id)):
        return None
    if "payload" in parts:
        return data
    unreadable = [text for text in data.unreadable if text.startswith(("The error", "The log"))]
    return SensitiveData(None, None, data.errors, unreadable, data.logs)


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
    columns = "_error", "_log", "_payload"
    attempts = Attempt.objects.filter(job_id=id).exclude(**dict.fromkeys(columns))
    errors, logs, earlier = [], [], {}
    for number, *stored in attempts.order_by("number").values_list("number", *columns):
        if stored[2]:
            earlier[number] = decrypted(stored[2], f"The payload of attempt {number}")
        if error := decrypted(stored[0], f"The error of attempt {number}"):
            frames = tuple(Frame(*frame) for frame in error.get("frames", ()))
            errors.append(AttemptError(number, error["message"], error["traceback"], frames))
        if text := decrypted(stored[1], f"The log of attempt {number}"):
            logs.append(AttemptLog(number, text))
    return SensitiveData(payload, output, errors, unreadable, logs, earlier)
