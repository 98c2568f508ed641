"""Builds a ``Delivery`` from a Celery worker's request."""

import os
import secrets
import time
from typing import Any

from celery import Celery

from jobs.integrations.celery.context import Delivery
from jobs.integrations.celery.messages import (
    Message,
    copy_message,
    declaration_of,
    queue_name,
    storable_name,
)
from jobs.store.celery.reports import TaskRun

MAX_WORKER_LENGTH = 300

_DELIVERY_PROPERTY = "backwave_delivery"
_SERIALIZERS = {"application/json": "json", "application/x-python-serialize": "pickle"}
_HEADERS = (
    *("lang", "id", "shadow", "eta", "expires", "group", "group_index", "timelimit", "root_id"),
    *("parent_id", "argsrepr", "kwargsrepr", "origin", "ignore_result", "replaced_task_nesting"),
    *("stamped_headers", "stamps"),
)
_WORKFLOW = ("callbacks", "errbacks", "chain", "chord")


def mark_received(request: Any) -> None:
    """Give the delivery a token in the main process, so that its pool child reports the same one.

    A redelivery looks like the first in every other way. A header would be sent on by a retry.
    """
    marker = new_token(), serializer_of(request.message)
    request.request_dict["properties"] = {
        **request.request_dict["properties"],
        _DELIVERY_PROPERTY: marker,
    }


def read_delivery(task: Any, request: Any, started: float | None = None) -> Delivery:
    """``request`` is a task's ``Context``. ``started`` is a wall-clock time, if it is not now."""
    fields = vars(request)
    marker = (request.properties or {}).get(_DELIVERY_PROPERTY)
    token, serializer = marker or (new_token(), task.serializer)
    headers = {name: fields[name] for name in _HEADERS if name in fields}
    headers = {**(request.headers or {}), **headers, "task": task.name}
    body = request.args, request.kwargs, {name: fields.get(name) for name in _WORKFLOW}
    routing = read_routing(task.app, request.delivery_info or {}) | {"reply_to": request.reply_to}
    message = copy_message(task.app, headers, body, routing, serializer)
    age = time.time() - started if started else 0
    run = TaskRun(
        token=token,
        worker=worker_name(request.hostname),
        retries=request.retries or 0,
        started=time.monotonic() - age,
        redelivers=bool(task.acks_late),
    )
    return Delivery(message, declaration_of(task), run)


def read_unregistered(app: Celery, message: Any) -> Message:
    """Copy a kombu message whose task is not registered in this worker."""
    routing = read_routing(app, {**message.delivery_info, **message.properties})
    return copy_message(app, message.headers, message.payload, routing, serializer_of(message))


def read_routing(app: Celery, info: dict[str, Any]) -> dict[str, Any]:
    """A delivery names its exchange and its key, but not the queue that it came through."""
    exchange, key = info.get("exchange"), info.get("routing_key")
    if not exchange:
        return {"queue": key, "priority": info.get("priority")}
    bound = [q for q in app.amqp.queues.values() if q.exchange and q.exchange.name == exchange]
    queue = next((q for q in bound if q.routing_key == key), bound[0] if len(bound) == 1 else None)
    return {
        "queue": queue and queue_name(queue),
        "exchange": exchange,
        "routing_key": key,
        "priority": info.get("priority"),
    }


def usual_queue(task: Any, request: Any) -> str:
    """Where the app would route a task that runs eagerly. Celery drops a call's own ``queue=``."""
    options = {"queue": queue} if (queue := getattr(task, "queue", None)) else {}
    route = task.app.amqp.router.route(options, task.name, request.args, request.kwargs, task)
    return queue_name(route["queue"])


def serializer_of(message: Any) -> str:
    return _SERIALIZERS.get(message.content_type, "other")


def worker_name(hostname: str | None) -> str:
    return storable_name(f"{hostname}:{os.getpid()}", MAX_WORKER_LENGTH)


def new_token() -> str:
    return secrets.token_urlsafe(8)
