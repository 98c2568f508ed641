"""``/health``, and answering in time when the database is down or hangs."""

import logging
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from queue import Empty, SimpleQueue

from django.contrib.sessions.models import Session
from django.db import Error, InterfaceError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.cache import add_never_cache_headers

from jobs import QueryTimeout, monitor
from jobs.dashboard.error_pages import database_unavailable

logger = logging.getLogger(__name__)

PROBE_SECONDS = 4
SLOW_REQUEST_SECONDS = 4


class HealthMiddleware:
    """Not a view: a probe comes by IP address and plain HTTP, which later middleware refuses."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.path_info in ("/health", "/health/"):
            return _report()
        databases, finished = _postgres_connections(), threading.Event()
        if databases:
            threading.Thread(target=_watch, args=(databases, finished), daemon=True).start()
        try:
            return self.get_response(request)
        finally:
            finished.set()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """For the pages outside the app: sign-in, passwords and users."""
        if isinstance(error, InterfaceError | OperationalError):
            return database_unavailable(request, error)
        return None


def _report() -> JsonResponse:
    found = _probe()
    if isinstance(found, Exception):
        logger.error("The health check cannot read the database: %s", found)
        response = JsonResponse({"status": "unavailable"}, status=503)
    else:
        response = JsonResponse({"status": "ok", "live_worker": found})
    add_never_cache_headers(response)
    return response


def _probe() -> bool | Exception:
    """Whether a worker is alive, or why that cannot be read. No driver limits a read's wait."""
    answer: SimpleQueue[bool | Exception] = SimpleQueue()
    databases: list[BaseDatabaseWrapper] = []

    def read() -> None:
        databases.extend(_postgres_connections())
        try:
            # One read from each database: the jobs may live apart from the sessions.
            with monitor.snapshot(timedelta(seconds=PROBE_SECONDS)):
                Session.objects.exists()
                found: bool | Exception = monitor.has_live_worker()
        except (Error, QueryTimeout) as error:
            found = error
        finally:
            connections.close_all()
        answer.put(found)

    threading.Thread(target=read, daemon=True).start()
    try:
        return answer.get(timeout=PROBE_SECONDS)
    except Empty:
        _disconnect(databases)
        return TimeoutError(f"It did not answer within {PROBE_SECONDS} s.")


def _watch(databases: list[BaseDatabaseWrapper], finished: threading.Event) -> None:
    """End a request whose database hangs. Such requests would take every thread, even /health's."""
    while not finished.wait(SLOW_REQUEST_SECONDS):
        if isinstance(_probe(), TimeoutError) and not finished.is_set():
            _disconnect(databases)


def _postgres_connections() -> list[BaseDatabaseWrapper]:
    """This thread's. SQLite's waits end by themselves."""
    return [database for database in connections.all() if database.vendor == "postgresql"]


def _disconnect(databases: Iterable[BaseDatabaseWrapper]) -> None:
    """Make the thread that waits on these connections raise ``OperationalError``."""
    for database in databases:
        with suppress(OSError, Error), database.wrap_database_errors:
            if raw := database.connection:
                with socket.fromfd(raw.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    copy.shutdown(socket.SHUT_RDWR)
