"""Tagging and reporting each task as it is published."""

from collections.abc import Mapping
from typing import Any

from celery import Celery

from jobs.client.ambient import ambient_tags
from jobs.client.current import current_job
from jobs.core.tags import JobTags
from jobs.integrations.celery.context import current_context, current_delivery
from jobs.integrations.celery.messages import (
    CHORD_UNLOCK_TASK,
    PARENT_HEADER,
    PUBLICATION_HEADER,
    copy_message,
    declaration_of,
    new_token,
)
from jobs.integrations.celery.patches import find_task, original_sender
from jobs.integrations.celery.recorder import recorder
from jobs.integrations.celery.routing import published_routing
from jobs.integrations.celery.store.reports import Published
from jobs.integrations.celery.tagging import (
    TAGS_HEADER,
    call_tags,
    from_wire,
    merge_with,
    retag_followers,
    retag_signature,
    to_wire,
)


def send(app: Celery, /, producer: Any, name: str, message: Any, **options: Any) -> Any:
    """Every task message of ``app`` passes through here."""
    if not message.headers:
        # Protocol 1 has no headers to carry tags. The worker still reports the task.
        call_tags(options)
        options.pop(TAGS_HEADER, None)
        return original_sender(app)(producer, name, message, **options)
    # Celery would lay these over ours.
    message.headers.update(options.pop("headers", None) or {})
    if nesting := options.get("replaced_task_nesting"):
        # Celery 5.3.0 leaves this in the options. Later versions make it a header.
        message.headers["replaced_task_nesting"] = nesting
    _mark_publication(message.headers)
    _name_parent(message.headers)
    message = _attach_tags(name, message, options)
    sent = original_sender(app)(producer, name, message, **options)
    with recorder.suppress_errors():
        _report(app, name, message, options)
    return sent


def _mark_publication(headers: dict[str, Any]) -> None:
    """A retry belongs to the publication that it repeats. Any other message is a new one."""
    if not headers.get("retries"):
        headers[PUBLICATION_HEADER] = new_token()
    context = current_context()
    if context and context.delivery and headers["id"] == context.delivery.message.ref.task_id:
        # Attempts are numbered as they are recorded, and the next may start on another worker.
        context.wait_for_record()
        if mark := context.delivery.message.publication:
            # A retry that passes headers of its own has lost ours.
            headers.setdefault(PUBLICATION_HEADER, mark)


def _name_parent(headers: dict[str, Any]) -> None:
    """In the message, since a worker may be the first to report it. A retry is no new job."""
    delivery = current_delivery()
    if delivery and headers.get("retries") and headers["id"] == delivery.message.ref.task_id:
        parent_id = delivery.message.parent_id
    else:
        parent_id = context.job_id if (context := current_job()) else None
    headers.pop(PARENT_HEADER, None)
    if parent_id:
        headers[PARENT_HEADER] = parent_id


def _attach_tags(name: str, message: Any, options: dict[str, Any]) -> Any:
    """Move the tags out of ``options`` and into the message and the tasks that follow it."""
    caller_tags, own = call_tags(options), from_wire(options.pop(TAGS_HEADER, None))
    ambient = JobTags.EMPTY
    with recorder.suppress_errors():
        ambient = ambient_tags()
    headers = message.headers
    own = own.overriding(from_wire(headers.get(TAGS_HEADER)))
    if delivery := current_delivery():
        if (headers.get("replaced_task_nesting") or 0) > delivery.message.ref.nesting:
            caller_tags = caller_tags.overriding(delivery.message.tags)
        elif headers["id"] == delivery.message.ref.task_id:
            # A retry that passes headers of its own has lost ours.
            own = own.overriding(delivery.message.tags)
    if tags := own.overriding(caller_tags).overriding(ambient):
        headers[TAGS_HEADER] = to_wire(tags)
    args, kwargs, workflow = message.body
    if name == CHORD_UNLOCK_TASK and len(args) > 1:
        args = [args[0], retag_signature(args[1], merge_with(ambient), JobTags.EMPTY), *args[2:]]
    if any(workflow.values()):
        workflow = retag_followers(workflow, merge_with(ambient), caller_tags)
    return message._replace(body=(args, kwargs, workflow))


def _report(app: Celery, name: str, message: Any, options: Mapping[str, Any]) -> None:
    # The run that asked for a retry reports it, with its error.
    if name == CHORD_UNLOCK_TASK or (message.headers.get("retries") and current_delivery()):
        return
    serializer = options.get("serializer") or app.conf.task_serializer
    routing = published_routing(app, options) | {"reply_to": message.properties.get("reply_to")}
    copy = copy_message(app, message.headers, message.body, routing, serializer)
    task = find_task(app, name)
    declaration = declaration_of(task) if task else None
    report = Published(**copy.report_fields(), declaration=declaration)
    recorder.submit(report, copy.size)
