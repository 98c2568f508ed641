"""Pages for a request that fails outside a view's own checks. They read no database."""

import logging
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.template.loader import render_to_string
from django.utils.decorators import decorator_from_middleware

from jobs.dashboard.kept_work import offer_again
from jobs.dashboard.links import is_on_site, next_url, route

logger = logging.getLogger(__name__)


def message_page(
    status: int, title: str, message: str, link: str = "", link_text: str = "Go to the overview"
) -> HttpResponse:
    """It has no request, so that no context processor of the host's runs a query."""
    context = {"title": title, "message": message, "link": link, "link_text": link_text}
    return HttpResponse(render_to_string("backwave/message.html", context), status=status)


def database_unavailable(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.error("The dashboard cannot use its database: %s", error)
    title = "The database is unavailable"
    message = "It is down, busy or not answering. The server's log has the details."
    if request.method in ("GET", "HEAD"):
        return message_page(503, title, message, request.get_full_path(), "Try again")
    message += " What you asked for may or may not have been done, so look before you repeat it."
    return message_page(503, title, message, _form_page(request), "Go back")


def locked_out(request: HttpRequest, wait: timedelta) -> HttpResponse:
    message, form = f"Wait {wait.seconds // 60} minutes, then try again.", request.get_full_path()
    response = message_page(429, "Too many failed sign-ins", message, form, "Back to signing in")
    response["Retry-After"] = wait.seconds
    return response


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """For a failed CSRF check. It also fits the setting CSRF_FAILURE_VIEW."""
    if kept := offer_again(request, "This form has expired"):
        return kept
    message = (
        "Nothing was changed. A form expires when you sign in or out in another tab, and needs "
        f"cookies. Load it again and repeat what you did. The check said: {reason}"
    )
    return message_page(403, "This form has expired", message, _form_page(request), "Continue")


def _form_page(request: HttpRequest) -> str:
    """Where the form came from, if that is on this site."""
    referrer = request.headers.get("Referer", "")
    if is_on_site(referrer, request.get_host()):
        return referrer
    return next_url(request, route("overview"))


class _CsrfCheck(CsrfViewMiddleware):
    def _reject(self, request: HttpRequest, reason: str) -> HttpResponse:
        logging.getLogger("django.security.csrf").warning(
            "Forbidden (%s): %r", reason, request.path
        )
        return stale_form(request, reason)


csrf_protect = decorator_from_middleware(_CsrfCheck)
"""Django's check, with our page for a failure. The host's own pages keep the host's."""
