"""A task's message to and from its stored form."""

import json
import logging
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from celery import Celery
from celery.utils.saferepr import saferepr
from celery.utils.time import maybe_make_aware
from kombu.utils.json import JSONEncoder

from jobs import db
from jobs.client.options import MAX_ATTEMPTS
from jobs.codec.crypto import seal
from jobs.codec.encoding import encode_output, encode_payload
from jobs.codec.value_checks import check_output
from jobs.conf import config
from jobs.core.field_types import MAX_JOB_ID
from jobs.core.fields import MAX_QUEUE_LENGTH, MAX_WIRE_NAME_LENGTH
from jobs.core.tags import JobTag, JobTags
from jobs.core.times import clamped
from jobs.errors import InvalidPayload, InvalidTag
from jobs.integrations.celery.store.reports import (
    MAX_PUBLICATION_LENGTH,
    MAX_TASK_ID_LENGTH,
    Declaration,
    Description,
    Obstacle,
    TaskRef,
)
from jobs.integrations.celery.tagging import TAGS_HEADER, from_wire, retag_followers, to_wire

logger = logging.getLogger("jobs.celery")

# Celery's internal task that polls a chord once a second. It is not recorded.
CHORD_UNLOCK_TASK = "celery.chord_unlock"
MAX_REPR_LENGTH = 1024
PUBLICATION_HEADER = "backwave_publication"
PARENT_HEADER = "backwave_parent"
# A requeue sets the first two anew. The others describe one delivery, not the task.
_DROPPED_HEADERS = {
    *(TAGS_HEADER, PUBLICATION_HEADER, "compression", "redelivered", "x-death", "x-delivery-count"),
    *(
        f"x-{which}-death-{what}"
        for which in ("first", "last")
        for what in ("exchange", "queue", "reason")
    ),
}


@dataclass(frozen=True, slots=True)
class Message:
    """A copy of a message, taken before the caller or the task can change the arguments."""

    ref: TaskRef
    publication: str | None
    is_retry: bool
    name: str
    queue: str
    eta: datetime | None
    expires: datetime | None
    tags: JobTags
    obstacle: Obstacle | None
    later_tags: list[JobTag]
    arguments: str | None = field(repr=False)
    envelope: str | None = field(repr=False)
    parent_id: int | None = None

    @property
    def size(self) -> int:
        return len(self.arguments or "") + len(self.envelope or "")

    def describe(self) -> Description:
        """Checking and encrypting are left to the recorder, which often has no need of them."""
        obstacle, envelope = self.obstacle, self.envelope
        arguments = self.arguments or ""
        try:
            args, kwargs = json.loads(arguments, parse_constant=str)
            payload = encode_payload(args, kwargs)
        except (ValueError, RecursionError):
            payload = encode_payload(["(The arguments are past a limit, and were not kept.)"], {})
            envelope = None
        if envelope and ("NaN" in arguments or "Infinity" in arguments):
            # The payload must be strict JSON, so it shows NaN as text. A requeue needs the number.
            envelope = json.dumps(json.loads(envelope) | {"arguments": arguments})
        if not envelope or len(self.envelope or "") > config().max_payload_bytes:
            obstacle = obstacle or Obstacle.NOT_STORED
        keep = envelope and not obstacle
        pairs = [[tag.key, tag.value] for tag in self.later_tags]
        return Description(
            wire_name=storable_name(self.name, MAX_WIRE_NAME_LENGTH),
            queue=storable_name(self.queue, MAX_QUEUE_LENGTH),
            eta=self.eta,
            expires=self.expires,
            tags=self.tags,
            obstacle=obstacle,
            later_tags=json.dumps(pairs) if keep and pairs else None,
            payload=payload,
            message=seal(envelope) if envelope and keep else None,
            is_retry=self.is_retry,
            parent_id=self.parent_id,
        )

    def report_fields(self) -> dict[str, Any]:
        return {"ref": self.ref, "publication": self.publication, "describe": self.describe}


def copy_message(
    app: Celery,
    headers: Mapping[str, Any],
    body: Sequence[Any],
    routing: Mapping[str, Any],
    serializer: str,
) -> Message:
    """``routing`` holds options of ``send_task_message``, as plain values."""
    args, kwargs, workflow = body
    workflow = workflow or {}
    positions: dict[JobTag, int] = {}

    def by_position(own: object, caller_tags: JobTags) -> list[int]:
        return [positions.setdefault(tag, len(positions)) for tag in from_wire(own)]

    obstacle = _find_obstacle(workflow, serializer)
    envelope = None
    if not obstacle:
        kept = {k: v for k, v in headers.items() if k not in _DROPPED_HEADERS}
        workflow = retag_followers(workflow, by_position, JobTags.EMPTY)
        envelope = _dump(
            {"app": app.main, "headers": kept, "routing": routing, "workflow": workflow}
        )
    mark, parent = headers.get(PUBLICATION_HEADER), headers.get(PARENT_HEADER)
    return Message(
        ref=task_ref(headers["id"], headers.get("replaced_task_nesting")),
        publication=storable_name(mark, MAX_PUBLICATION_LENGTH) if mark else None,
        is_retry=bool(headers.get("retries")),
        name=headers["task"],
        queue=routing.get("queue") or routing.get("routing_key") or routing.get("exchange") or "",
        eta=read_time(app, headers.get("eta")),
        expires=read_time(app, headers.get("expires")),
        tags=from_wire(headers.get(TAGS_HEADER)),
        obstacle=obstacle,
        later_tags=list(positions),
        arguments=_dump([args, kwargs]),
        envelope=envelope,
        # Any program may write to the broker.
        parent_id=parent if type(parent) is int and 0 < parent <= MAX_JOB_ID else None,
    )


def restore_body(payload: Any, envelope: Any, later_tags: list[JobTag | None]) -> tuple[Any, ...]:
    """The body as it was sent. Dates and the like stay in the form that kombu gave them."""

    def by_value(positions: list[int] | None, caller_tags: JobTags) -> list[Any]:
        return to_wire(JobTags(tag for at in positions or () if (tag := later_tags[at])))

    exact = envelope.get("arguments")
    args, kwargs = json.loads(exact) if exact else (payload["args"], payload["kwargs"])
    return args, kwargs, retag_followers(envelope["workflow"], by_value, JobTags.EMPTY)


def encode_result(result: object) -> str | None:
    """Raises ``InvalidPayload`` for a result that is past a limit."""
    if result is None:
        return None
    check_output(result, only_size=True)
    text = _dump(result)
    if text is None:
        raise InvalidPayload("The output cannot be written as JSON.")
    return encode_output(json.loads(text, parse_constant=str))


@cache
def declaration_of(task: Any) -> Declaration:
    try:
        labels = JobTags.of_labels(getattr(task, "labels", None) or ())
    except (InvalidTag, TypeError) as error:
        logger.warning("The labels of the Celery task %s are left out. %s", task.name, error)
        labels = JobTags.EMPTY
    retries = getattr(task, "retry_kwargs", {}).get("max_retries", task.max_retries)
    attempts = int(min(retries + 1, MAX_ATTEMPTS)) if retries is not None else MAX_ATTEMPTS
    return Declaration(labels, max(attempts, 1))


def task_ref(task_id: object, nesting: int | None) -> TaskRef:
    return TaskRef(storable_name(task_id, MAX_TASK_ID_LENGTH), nesting or 0)


def new_token() -> str:
    return secrets.token_urlsafe(8)


def queue_name(queue: Any) -> str:
    """A broadcast queue has a random name, and is known by its alias."""
    return str(queue.alias or queue.name)


def storable_name(name: object, limit: int) -> str:
    """Escape and truncate a name to fit its column. Celery itself sets no limits on names."""
    text = str(name).replace("\0", "\\x00").encode(errors="backslashreplace").decode()
    return text[:limit] or "-"


def read_time(app: Celery, value: str | datetime | None) -> datetime | None:
    if not value:
        return None
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    aware = moment if moment.tzinfo else maybe_make_aware(moment, app.timezone)
    return clamped(aware, db.time_zone()).astimezone(UTC)


def _find_obstacle(workflow: Mapping[str, Any], serializer: str) -> Obstacle | None:
    later = [link.get("options") or {} for link in workflow.get("chain") or ()]
    if any(options.get("chord") for options in (workflow, *later)):
        return Obstacle.CHORD
    if serializer == "json":
        return None
    return Obstacle.PICKLE if serializer == "pickle" else Obstacle.SERIALIZER


class _Encoder(JSONEncoder):
    """kombu's JSON. What only another serializer can send is shown as Celery's log shows it."""

    def default(self, value: Any) -> Any:
        try:
            return super().default(value)
        except TypeError:
            return saferepr(value, MAX_REPR_LENGTH)


_encoder = _Encoder(separators=(",", ":"), skipkeys=True)


def _dump(value: object) -> str | None:
    try:
        text: str = _encoder.encode(value)
    except (ValueError, RecursionError):
        return None
    return text
