"""The ``metrics`` route. It needs no part of the JSON API."""

import logging
from contextlib import nullcontext

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client.exposition import choose_encoder

from jobs import QueryTimeout
from jobs.api.metrics import JobsCollector
from jobs.conf import config
from jobs.monitor.access import acting_as

logger = logging.getLogger(__name__)


@never_cache
@login_not_required
@require_safe
def scrape(request: HttpRequest) -> HttpResponse:
    try:
        return _respond(request)
    except PermissionDenied as denial:
        return _text_response(403, str(denial))
    except QueryTimeout as error:
        return _text_response(503, str(error))
    except (InterfaceError, OperationalError) as error:
        logger.error("The metrics cannot be read from the database: %s", error)
        return _text_response(503, "The database is unavailable.")


def _respond(request: HttpRequest) -> HttpResponse:
    if not (has_token := _has_token(request)):
        if not request.user.is_authenticated:
            reply = _text_response(
                401, "Sign in, or send the METRICS_TOKEN setting as a Bearer token."
            )
            reply["WWW-Authenticate"] = "Bearer"
            return reply
        if not request.user.has_perm("backwave.view_job"):
            return _text_response(403, "This needs the permission backwave.view_job.")
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    with nullcontext() if has_token else acting_as(request.user):
        return HttpResponse(encode(JobsCollector()), content_type=content_type)


def _has_token(request: HttpRequest) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    token = (config().metrics_token or "").strip()
    return (
        bool(token) and scheme.lower() == "bearer" and constant_time_compare(given.strip(), token)
    )


def _text_response(status: int, message: str) -> HttpResponse:
    return HttpResponse(f"{message}\n", content_type="text/plain; charset=utf-8", status=status)
