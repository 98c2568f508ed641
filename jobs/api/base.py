"""The views of the API. They set every DRF policy, so REST_FRAMEWORK has no effect."""

import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.views.decorators.cache import never_cache
from rest_framework import authentication, exceptions, parsers, renderers
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder
from rest_framework.views import APIView, exception_handler

from jobs import QueryTimeout, operations
from jobs.endpoints.calling import BadRequest, Endpoint, NotFound
from jobs.endpoints.shapes import Next, in_utc

logger = logging.getLogger(__name__)


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        if not apps.is_installed("rest_framework.authtoken"):
            raise exceptions.AuthenticationFailed(
                'Token sign-in is off. Add "rest_framework.authtoken" to INSTALLED_APPS.'
            )
        if "\0" in key:  # PostgreSQL refuses to compare it.
            raise exceptions.AuthenticationFailed("Invalid token.")
        return super().authenticate_credentials(key)


class _Encoder(JSONEncoder):
    def default(self, obj: Any) -> Any:
        return in_utc(obj) if isinstance(obj, datetime) else super().default(obj)


class _Renderer(renderers.JSONRenderer):
    encoder_class = _Encoder
    # A payload may hold a lone surrogate, which only an escape can carry.
    ensure_ascii = True


class _Parser(parsers.JSONParser):
    def parse(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().parse(*args, **kwargs)
        except RecursionError:
            raise exceptions.ParseError("The JSON is nested too deeply.") from None


class _AlwaysJson(DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[Any], format_suffix: str | None = None
    ) -> tuple[renderers.BaseRenderer, str]:
        return _Renderer(), _Renderer.media_type


def _handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case BadRequest():
            return Response({"detail": str(error), "parameters": error.parameters}, 400)
        case NotFound():
            return Response({"detail": str(error)}, 404)
        case operations.ActionRefused():
            return Response({"detail": str(error)}, 400)
        case QueryTimeout():
            return Response({"detail": f"{error} Narrow the filter, or try again."}, 503)
        case InterfaceError() | OperationalError():
            logger.error("The API cannot use its database: %s", error)
            return Response({"detail": "The database is unavailable."}, 503)
    return exception_handler(error, context)


class BaseApiView(APIView):
    authentication_classes = [TokenAuthentication, authentication.SessionAuthentication]
    content_negotiation_class = _AlwaysJson
    metadata_class = None
    parser_classes = [_Parser]
    permission_classes = []
    renderer_classes = [_Renderer]
    throttle_classes = []
    versioning_class = None
    # Keeps these views out of a host's own schema, whichever library builds it.
    schema = None

    @classmethod
    def as_view(cls, **initkwargs: Any) -> Any:
        view = never_cache(super().as_view(**initkwargs))
        # Under ATOMIC_REQUESTS, a bulk action would hold every batch's locks until its end.
        for alias in settings.DATABASES:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def check_permissions(self, request: Request) -> None:
        if not (request.user and request.user.is_authenticated):
            raise exceptions.NotAuthenticated

    def get_exception_handler(self) -> Callable[..., Response | None]:
        return _handle_exception


class EndpointView(BaseApiView):
    """Serves the endpoints of one path."""

    by_method: Mapping[str, Endpoint] = {}

    @property
    def allowed_methods(self) -> list[str]:
        return [*self.by_method]

    def get(self, request: Request, **in_path: Any) -> Response:
        method = "GET" if request.method == "HEAD" else str(request.method)
        if not (endpoint := self.by_method.get(method)):
            raise exceptions.MethodNotAllowed(method)
        data = endpoint.call(request.user, request.query_params, lambda: request.data, **in_path)
        if isinstance(next := data.get("next"), Next):
            parameters = request.query_params.copy()
            parameters[next.name] = str(next.value)
            data["next"] = request.build_absolute_uri(f"?{parameters.urlencode()}")
        return Response(data)

    post = delete = get


class NoSuchRoute(BaseApiView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise exceptions.NotFound("There is no such route. api/schema/ describes them all.")
