"""The trace that a job is enqueued in, for the wrappers that continue it."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from jobs.conf import config

_TRACERS = ("jobs.integrations.sentry", "jobs.integrations.opentelemetry")


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    for read_headers in _readers(config().job_wrappers):
        headers |= read_headers()
    return headers


@cache
def _readers(wrappers: tuple[str, ...]) -> list[Callable[[], dict[str, str]]]:
    """A host's own wrappers are not loaded, since they may import only in a worker."""
    modules = {path.rpartition(".")[0] for path in wrappers}
    return [import_module(name).trace_headers for name in _TRACERS if name in modules]
