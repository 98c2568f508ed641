"""Builds a ``Delivery`` from a Celery worker's request."""

import os
import time
from typing import Any

from celery import Celery

from jobs.integrations.celery.context import Delivery
from jobs.integrations.celery.messages import (
    Message,
    copy_message,
    declaration_of,
    new_token,
    queue_name,
    storable_name,
)
from jobs.integrations.celery.relay import relay
from jobs.integrations.celery.routing import read_routing
from jobs.integrations.celery.store.reports import TaskRun

MAX_NODE_LENGTH = 270

_DELIVERY_PROPERTY = "backwave_delivery"
_SERIALIZERS = {"application/json": "json", "application/x-python-serialize": "pickle"}
_HEADERS = (
    *("lang", "id", "shadow", "eta", "expires", "group", "group_index", "timelimit", "root_id"),
    *("parent_id", "argsrepr", "kwargsrepr", "origin", "ignore_result", "replaced_task_nesting"),
    *("stamped_headers", "stamps", "retries"),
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
        worker=runner_name(request.hostname),
        retries=request.retries or 0,
        started=time.monotonic() - age,
        redelivers=bool(task.acks_late),
    )
    return Delivery(message, declaration_of(task), run)


def read_unregistered(app: Celery, message: Any) -> Message:
    """Copy a kombu message whose task is not registered in this worker."""
    routing = read_routing(app, {**message.delivery_info, **message.properties})
    return copy_message(app, message.headers, message.payload, routing, serializer_of(message))


def usual_queue(task: Any, request: Any) -> str:
    """Where the app would route a task that runs eagerly. Celery drops a call's own ``queue=``."""
    options = {"queue": queue} if (queue := getattr(task, "queue", None)) else {}
    route = task.app.amqp.router.route(options, task.name, request.args, request.kwargs, task)
    return queue_name(route["queue"])


def serializer_of(message: Any) -> str:
    return _SERIALIZERS.get(message.content_type, "other")


def worker_name(hostname: str | None, *pids: int) -> str:
    return ":".join([storable_name(hostname, MAX_NODE_LENGTH), *map(str, pids)])


def runner_name(hostname: str | None) -> str:
    """This process in an attempt: its worker's name and, for a pool's child, its own id too."""
    pids = (relay.main_pid, os.getpid()) if relay.is_child() else (os.getpid(),)
    return worker_name(hostname, *pids)
