"""The page that requeues a dead letter with other arguments."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters

from jobs import monitor, operations
from jobs.client import registry
from jobs.core.actions import Seen
from jobs.dashboard.access import form_page, not_stored, require_permission
from jobs.dashboard.components import json_text
from jobs.dashboard.components.evidence import evidence_by_attempt
from jobs.dashboard.layout import render
from jobs.dashboard.links import Redirect, route
from jobs.dashboard.selection import format_seen, parse_seen
from jobs.operations import editing
from jobs.operations.rules import CHANGED
from jobs.operations.values import MAX_REASON_LENGTH, ActionRefused

MAX_ROWS = 24


@dataclass(slots=True)
class JsonInput:
    name: str
    label: str
    kind: type[list[Any] | dict[str, Any]]
    text: str = ""
    problem: str = ""

    @property
    def shape(self) -> str:
        return "a JSON list" if self.kind is list else "a JSON object"

    @property
    def rows(self) -> int:
        return min(self.text.count("\n") + 2, MAX_ROWS)

    def read(self, text: str) -> Any:
        """The value. If there is a ``problem``, it says why there is none."""
        self.text = text
        try:
            value = json_text.parse(text) if text.strip() else self.kind()
        except ValueError as error:
            self.problem = str(error)
            return None
        if not isinstance(value, self.kind):
            self.problem = f"This must be {self.shape}, such as {self.kind()}."
        return value


@sensitive_post_parameters("args", "kwargs")
@form_page
def edit_job(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "edit_job")
    require_permission(request, "view_sensitive_data")
    inputs = [
        JsonInput("args", "Positional arguments", list),
        JsonInput("kwargs", "Keyword arguments", dict),
    ]
    if request.method != "POST":
        return _form(request, id, inputs)
    args, kwargs = (each.read(request.POST.get(each.name, "")) for each in inputs)
    if any(each.problem for each in inputs):
        return _form(request, id, inputs, "The JSON below cannot be read.")
    seen = parse_seen(shown) if (shown := request.POST.get("seen")) else Seen()
    reason = request.POST.get("reason", "")
    try:
        editing.edit_job(id, seen, args, kwargs, actor=request.user, reason=reason)
    except ActionRefused as refusal:
        if not _is_repeat(id, seen, args, kwargs):
            return _form(request, id, inputs, str(refusal))
        text = f"Job #{id} had already been requeued with these arguments."
        messages.warning(request, text, fail_silently=True)
    else:
        text = f"Requeued job #{id} with the edited arguments."
        messages.success(request, text, fail_silently=True)
    return Redirect(route("job", id))


def _form(
    request: HttpRequest, id: int, inputs: list[JsonInput], problem: str = ""
) -> HttpResponse:
    """With a ``problem``, it keeps what was typed, even if the job is gone."""
    with monitor.snapshot():
        job, data = monitor.get_job(id), monitor.get_sensitive_data(id)
    if not (job or problem):
        raise not_stored("job", id)
    refusal = job and editing.edit_refusal(job)
    context: dict[str, Any] = {
        "section": "jobs",
        "id": id,
        "job": job,
        "inputs": inputs if problem or not refusal else [],
        "problem": problem,
        "refusal": refusal,
        "reason": request.POST.get("reason", ""),
        "max_reason": MAX_REASON_LENGTH,
    }
    if job and data and not refusal:
        operations.record_sensitive_view(id, actor=request.user)
        if not problem and isinstance(data.payload, dict):
            for each in inputs:
                each.text = json_text.pretty(data.payload.get(each.name))
        context |= {
            # After a bad edit the job may have changed too, and the next try must still say so.
            "seen": format_seen(job) if problem in ("", CHANGED) else request.POST.get("seen", ""),
            "is_editable": True,
            "is_checked": registry.find(job.wire_name) is not None,
            "unreadable": data.unreadable,
            "evidence": evidence_by_attempt(data).get(job.attempts),
        }
    response = render(request, "edit_job", context)
    response.status_code = 400 if problem else 200
    return response


def _is_repeat(id: int, seen: Seen, args: object, kwargs: object) -> bool:
    """Whether the job has been given these arguments since, as when the form is sent twice."""
    data = monitor.get_sensitive_data(id)
    if not (data and data.payload and seen.attempts in data.earlier_payloads):
        return False
    stored = [data.payload["args"], data.payload["kwargs"]]
    # As text, because 1 equals True.
    return json_text.pretty(stored) == json_text.pretty([args, kwargs])
