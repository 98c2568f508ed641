"""Tagging and reporting each task as it is published.

Celery's publish signals name neither the app nor the serializer, and cannot see a call's options.
So this wraps the one function that every task message passes through.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from celery import Celery
from kombu import Queue

from jobs.client.ambient import ambient_tags
from jobs.integrations.celery.context import current_run
from jobs.integrations.celery.messages import CHORD_POLLER, copy_message, declaration_of, queue_name
from jobs.integrations.celery.recorder import recorder
from jobs.integrations.celery.tagging import (
    TAGS,
    adding,
    call_tags,
    from_wire,
    retag_followers,
    retag_signature,
    to_wire,
)
from jobs.store.celery.reports import Published
from jobs.tags import JobTags

_ROUTING_OPTIONS = ("routing_key", "exchange_type", "priority", "delivery_mode", "compression")


def watch(app: Celery) -> None:
    def send(producer: Any, name: str, message: Any, **options: Any) -> Any:
        if not message.headers:
            # Protocol 1 has no headers to carry tags. The worker still reports the task.
            call_tags(options)
            options.pop(TAGS, None)
            return plain_sender(app)(producer, name, message, **options)
        message = _tag(name, message, options)
        sent = plain_sender(app)(producer, name, message, **options)
        with recorder.harmless():
            _report(app, name, message, options)
        return sent

    app.amqp.send_task_message = send  # type: ignore[misc]


@cache
def plain_sender(app: Celery) -> Callable[..., Any]:
    """Celery's own sender. Making it reads the settings, which are not final at ``install``."""
    sender: Callable[..., Any] = app.amqp._create_task_sender()  # type: ignore[attr-defined]
    return sender


def _tag(name: str, message: Any, options: dict[str, Any]) -> Any:
    """Move the tags out of ``options`` and into the message and the tasks that follow it."""
    called, own = call_tags(options), from_wire(options.pop(TAGS, None))
    ambient = JobTags.EMPTY
    with recorder.harmless():
        ambient = ambient_tags()
    headers = message.headers
    if run := current_run():
        if (headers.get("replaced_task_nesting") or 0) > run.message.key.nesting:
            called = called.overriding(run.message.tags)
        elif headers["id"] == run.message.key.task_id:
            # A retry that passes headers of its own has lost ours.
            own = own.overriding(run.message.tags)
    if tags := own.overriding(called).overriding(ambient):
        headers[TAGS] = to_wire(tags)
    args, kwargs, workflow = message.body
    if name == CHORD_POLLER and len(args) > 1:
        args = [args[0], retag_signature(args[1], adding(ambient), JobTags.EMPTY), *args[2:]]
    if any(workflow.values()):
        workflow = retag_followers(workflow, adding(ambient), called)
    return message._replace(body=(args, kwargs, workflow))


def _report(app: Celery, name: str, message: Any, options: Mapping[str, Any]) -> None:
    # The run that asked for a retry reports it, with its error.
    if name == CHORD_POLLER or (message.headers.get("retries") and current_run()):
        return
    serializer = options.get("serializer") or app.conf.task_serializer
    routing = _routing(app, options) | {"reply_to": message.properties.get("reply_to")}
    copy = copy_message(app, message.headers, message.body, routing, serializer)
    # Reading app.tasks would finalize the app, which send_task() takes care not to do.
    task = app._tasks.get(name)  # type: ignore[attr-defined]
    declaration = declaration_of(task) if task else None
    report = Published(key=copy.key, describe=copy.describe, declaration=declaration)
    recorder.submit(report, copy.size)


def _routing(app: Celery, options: Mapping[str, Any]) -> dict[str, Any]:
    routing = {name: options[name] for name in _ROUTING_OPTIONS if options.get(name) is not None}
    queue, exchange = options.get("queue"), options.get("exchange")
    if queue is None and exchange is None:
        queue = app.amqp.default_queue
    if isinstance(queue, Queue):
        if queue.exchange and queue.exchange.type != "direct":
            # The queue may have been made for this call, and be unknown to whoever requeues.
            exchange = exchange or queue.exchange
            routing = {"exchange_type": queue.exchange.type} | routing
            routing["routing_key"] = routing.get("routing_key") or queue.routing_key
        queue = queue_name(queue)
    return routing | {"queue": queue, "exchange": getattr(exchange, "name", exchange)}
