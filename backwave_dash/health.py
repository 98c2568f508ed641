"""``/health``, for load balancers and orchestrators."""

import logging
from collections.abc import Callable

from django.contrib.sessions.models import Session
from django.db import Error
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils.cache import add_never_cache_headers

from jobs import monitor

logger = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponseBase]


def middleware(get_response: Handler) -> Handler:
    """Not a view: a probe comes by IP address and plain HTTP, which later middleware refuses."""

    def handle(request: HttpRequest) -> HttpResponseBase:
        if request.path_info in ("/health", "/health/"):
            return _report()
        return get_response(request)

    return handle


def _report() -> JsonResponse:
    try:
        # One read from each database: the jobs may live apart from the sessions.
        Session.objects.exists()
        response = JsonResponse({"status": "ok", "live_worker": monitor.has_live_worker()})
    except Error as error:
        logger.error("The health check cannot read the database: %s", error)
        response = JsonResponse({"status": "unavailable"}, status=503)
    add_never_cache_headers(response)
    return response
