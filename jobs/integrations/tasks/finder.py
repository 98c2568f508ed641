"""Finds the handler of a task by its wire name, which is its dotted path."""

from django.conf import settings

from jobs.client.registry import Handler
from jobs.integrations.tasks.declarations import load


def find_handler(wire_name: str) -> Handler | None:
    if "." not in wire_name or not hasattr(settings, "TASKS"):
        return None
    if (found := load(wire_name)) is None or not hasattr(found, "get_backend"):
        return None
    # Only now is it sure that a task framework is installed.
    from jobs.integrations.tasks.running import handler_of

    return handler_of(found)
