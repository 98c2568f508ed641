"""Decorators and helpers for every view: sign-in, permissions, error pages and headers."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable
from functools import wraps
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError, transaction
from django.http import (
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    QueryDict,
    StreamingHttpResponse,
)
from django.templatetags.static import static
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.middleware import HtmxDetails

from jobs.core.query import MAX_TAG_PREDICATES
from jobs.core.scope import current_scopes, using_scopes
from jobs.dashboard.error_pages import csrf_protect, database_unavailable, message_page
from jobs.dashboard.kept_work import offer_again, read_large_form, sign_in_for
from jobs.dashboard.layout import render_error
from jobs.dashboard.links import Link, Redirect, is_on_site, route
from jobs.dashboard.links import next_url as next_url
from jobs.filters.filterset import JobFilterSet, Problem, is_tag_parameter
from jobs.monitor.access import acting_as, may, require
from jobs.operations.values import ActionRefused

ViewFunction = Callable[..., HttpResponseBase]


class ErrorPage(Exception):
    """Raised in a view to respond with an error page that has this status, title and reasons."""

    def __init__(self, status: int, title: str, *reasons: object) -> None:
        self.status, self.title, self.reasons = status, title, reasons


def not_stored(kind: str, id: int) -> ErrorPage:
    """One that is outside the scope gets the same words as one that does not exist."""
    cause = ", or is not yours to see." if current_scopes() else ". It may have been pruned."
    return ErrorPage(404, f"No such {kind}", f"{kind.capitalize()} {id} does not exist{cause}")


def page(view: ViewFunction) -> ViewFunction:
    """Decorate a read-only view: GET or HEAD, with the permission ``view_job``."""
    return _protect(require_safe(view))


def action(view: ViewFunction) -> ViewFunction:
    """Decorate a POST view, with CSRF protection. The view must check its own permission."""
    return _protect(require_POST(csrf_protect(view)))


def action_from(form_url: Callable[..., str]) -> Callable[[ViewFunction], ViewFunction]:
    """Like ``action``. After signing in again, the user returns to ``form_url(request, ...)``."""
    return lambda view: _protect(require_POST(csrf_protect(view)), form_url)


def form_page(view: ViewFunction) -> ViewFunction:
    """Decorate a view that shows a form and takes its POST. It must check its own permission."""
    allowed = require_http_methods(["GET", "HEAD", "POST"])
    checked = allowed(csrf_protect(view))

    @wraps(view)
    def whatever_its_size(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        read_large_form(request)
        return checked(request, **kwargs)

    return _protect(whatever_its_size, lambda request, **_: request.path)


def public_page(view: ViewFunction) -> ViewFunction:
    """Decorate a view that anyone may use, with CSRF protection."""
    return _serve(csrf_protect(view))


def account_page(view: ViewFunction) -> ViewFunction:
    """Decorate a view that any signed-in user may use, with CSRF protection."""
    return _serve(_signed_in(csrf_protect(view), lambda request: request.path))


def has_permission(request: HttpRequest, permission: str) -> bool:
    return may(request.user, permission)


def require_permission(request: HttpRequest, permission: str) -> None:
    if not has_permission(request, permission):
        if request.user.has_perm(f"backwave.{permission}"):
            require(request.user, permission)
        raise ErrorPage(
            403,
            "You may not do this",
            f"It needs the permission backwave.{permission}. An administrator can grant it.",
        )


def read_filter(data: QueryDict, also: Collection[str] = ()) -> JobFilterSet:
    filters = JobFilterSet(data, also=also)
    if not filters.is_valid():
        raise bad_filter(filters.problems)
    return filters


def bad_filter(problems: Iterable[object]) -> ErrorPage:
    return ErrorPage(400, "This filter cannot be read", *problems)


def _protect(view: ViewFunction, form_url: Callable[..., str] | None = None) -> ViewFunction:
    def permitted(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        try:
            require_permission(request, "view_job")
            return _streaming_in_scope(view(request, **kwargs))
        except PermissionDenied as denial:
            return render_error(request, "You may not do this", [denial], 403)
        except ErrorPage as error:
            return render_error(
                request, error.title, error.reasons, error.status, _way_back(request, error)
            )
        except ActionRefused as refusal:
            return render_error(request, "Nothing was changed", [refusal], 400)

    @wraps(view)
    def in_scope(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        try:
            with acting_as(request.user):
                return permitted(request, **kwargs)
        except PermissionDenied as denial:
            return message_page(403, "You may not see these jobs", str(denial))

    return _serve(_signed_in(in_scope, form_url))


def _streaming_in_scope(response: HttpResponseBase) -> HttpResponseBase:
    """A stream is read after its view has returned."""
    if not (isinstance(response, StreamingHttpResponse) and (scopes := current_scopes())):
        return response
    chunks: Any = response.streaming_content

    def read() -> bytes | None:
        with using_scopes(scopes):
            return next(chunks, None)

    async def read_async() -> AsyncIterator[bytes]:
        while True:
            with using_scopes(scopes):
                if (chunk := await anext(chunks, None)) is None:
                    return
            yield chunk

    response.streaming_content = read_async() if response.is_async else iter(read, None)
    return response


def _way_back(request: HttpRequest, error: ErrorPage) -> str:
    """To where a form was sent from, or else to this page with the rest of its filter."""
    if request.method == "POST":
        return next_url(request)
    if not (faulty := {each.parameter for each in error.reasons if isinstance(each, Problem)}):
        return route("jobs")
    pairs = parse_qsl(request.META.get("QUERY_STRING", ""), keep_blank_values=True)
    too_many = [pair for pair in dict.fromkeys(pairs) if is_tag_parameter(pair[0])][
        MAX_TAG_PREDICATES:
    ]
    kept = [pair for pair in pairs if pair[0][:120] not in faulty and pair not in too_many]
    return str(Link(request.path, tuple(kept))) if len(kept) < len(pairs) else route("jobs")


def _signed_in(view: ViewFunction, form_url: Callable[..., str] | None) -> ViewFunction:
    @wraps(view)
    def signed_in(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            return view(request, **kwargs)
        return _to_sign_in(request, form_url(request, **kwargs) if form_url else None)

    return signed_in


def _serve(view: ViewFunction) -> ViewFunction:
    @wraps(view)
    def served(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        try:
            response = view(request, **kwargs)
        except (InterfaceError, OperationalError) as error:
            response = database_unavailable(request, error)
        response.headers["Content-Security-Policy"] = _content_security_policy()
        add_never_cache_headers(response)
        patch_vary_headers(response, ["HX-Request"])
        return response

    # Under ATOMIC_REQUESTS, reads would get no snapshot of their own and batches would not commit.
    for alias in settings.DATABASES:
        transaction.non_atomic_requests(alias)(served)
    # LoginRequiredMiddleware's redirect would be swapped into the page as a fragment.
    # CsrfViewMiddleware would show the host's error page; the decorators above check instead.
    return login_not_required(csrf_exempt(served))


def _to_sign_in(request: HttpRequest, form_url: str | None) -> HttpResponse:
    htmx = HtmxDetails(request)
    if not htmx:
        reading = request.method in ("GET", "HEAD")
        if form_url and not reading:
            read_large_form(request)
            if kept := offer_again(request, "Your session has ended", sign_in=True):
                return kept
        shown = request.get_full_path() if reading else next_url(request)
        return Redirect(sign_in_for(request, form_url or shown))
    shown = urlsplit(htmx.current_url or "")._replace(scheme="", netloc="").geturl()
    target = sign_in_for(request, shown if is_on_site(shown) else route("overview"))
    return HttpResponse(status=401, headers={"HX-Redirect": target})


def _content_security_policy() -> str:
    """Allow only this origin, and the one that the host serves static files from."""
    assets = urlsplit(static("backwave/backwave.css")).netloc
    return f"default-src 'self' {assets}".strip() + "; base-uri 'none'; frame-ancestors 'self'"
