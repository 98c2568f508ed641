"""Where a message went, as plain values from which a requeue can send it there again."""

import re
from collections.abc import Mapping
from typing import Any

from celery import Celery
from kombu import Exchange, Queue

from jobs.integrations.celery.messages import queue_name

_OPTIONS = ("routing_key", "exchange_type", "priority", "delivery_mode", "compression")
# What RabbitMQ compares when a queue is declared again.
_QUEUE_OPTIONS = (
    *("durable", "auto_delete", "queue_arguments", "expires", "message_ttl"),
    *("max_length", "max_length_bytes", "max_priority"),
)
# With quorum queues, Celery sends a countdown through exchanges of its own, and writes the seconds
# in binary before the real key.
_DELAYED_KEY = re.compile(r"(?:[01]\.){28}(.*)", re.DOTALL)
_DELAY_EXCHANGE = re.compile(r"(.*celery_delayed_)(?:\d+|delivery)")
_NO_DELAY = "0." * 28


def published_routing(app: Celery, options: Mapping[str, Any]) -> dict[str, Any]:
    """From the options of ``send_task_message``."""
    routing = {name: options[name] for name in _OPTIONS if options.get(name) is not None}
    queue, exchange = options.get("queue"), options.get("exchange")
    if queue is None and exchange is None:
        queue = app.amqp.default_queue
    if isinstance(queue, Queue):
        # The queue may have been made for this call, and be unknown to whoever requeues.
        if queue.exchange and queue.exchange.type != "direct":
            exchange = exchange or queue.exchange
            routing = {"exchange_type": queue.exchange.type} | routing
            routing["routing_key"] = routing.get("routing_key") or queue.routing_key
        special = {n: value for n in _QUEUE_OPTIONS if (value := getattr(queue, n)) != _default(n)}
        if special and queue_name(queue) == queue.name:
            routing["queue_options"] = special
        queue = queue_name(queue)
    routing |= {"queue": queue, "exchange": getattr(exchange, "name", exchange)}
    return _without_delay(app, routing)


def read_routing(app: Celery, info: Mapping[str, Any]) -> dict[str, Any]:
    """A delivery names its exchange and its key, but not the queue that it came through."""
    exchange, key = info.get("exchange"), info.get("routing_key")
    if not exchange:
        return {"queue": key, "priority": info.get("priority")}
    bound = [q for q in app.amqp.queues.values() if q.exchange and q.exchange.name == exchange]
    queue = next((q for q in bound if q.routing_key == key), bound[0] if len(bound) == 1 else None)
    routing = {"queue": queue and queue_name(queue), "exchange": exchange, "routing_key": key}
    return _without_delay(app, routing | {"priority": info.get("priority")})


def requeue_options(app: Celery, connection: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Options for ``send_task_message``."""
    # Messages that were stored long ago may still hold their delay.
    options = _without_delay(app, dict(stored))
    name, special = options.get("queue"), options.pop("queue_options", {})
    if _DELAY_EXCHANGE.fullmatch(options.get("exchange") or ""):
        return options | {"queue": None}
    if not name:
        return options
    if special or name not in app.amqp.queues:
        exchange = Exchange(options.get("exchange") or "", options.get("exchange_type") or "direct")
        options["queue"] = Queue(name, exchange, options.get("routing_key") or name, **special)
    if _exists_on_rabbitmq(connection, name):
        # Whoever declared it may have given other arguments than this process would.
        options["declare"] = []
    return options


def _without_delay(app: Celery, routing: dict[str, Any]) -> dict[str, Any]:
    delayed = _DELAYED_KEY.fullmatch(routing.get("routing_key") or "")
    exchange = _DELAY_EXCHANGE.fullmatch(routing.get("exchange") or "")
    if not (delayed and exchange):
        return routing
    key = delayed[1]
    for queue in app.amqp.queues.values():
        if queue.routing_key == key and queue.exchange and queue.exchange.type != "direct":
            route = {"exchange": queue.exchange.name, "exchange_type": queue.exchange.type}
            return routing | route | {"queue": queue_name(queue), "routing_key": key}
    # Only the broker knows where the key leads. A delay of zero passes straight through.
    route = {"exchange": f"{exchange[1]}27", "exchange_type": "topic"}
    return routing | route | {"queue": key, "routing_key": _NO_DELAY + key}


def _default(option: str) -> object:
    return getattr(Queue, option, None)


def _exists_on_rabbitmq(connection: Any, name: str) -> bool:
    if connection.transport.driver_type != "amqp":
        return False
    # A refusal closes its channel, so this is not the one that will publish.
    try:
        connection.channel().queue_declare(name, passive=True)
    except connection.channel_errors:
        return False
    return True
