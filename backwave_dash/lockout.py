"""What django-axes counts failed sign-ins by, and the page that it shows after too many."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from jobs.dashboard import error_pages


def user_name(request: HttpRequest, credentials: dict[str, str] | None) -> str:
    """Cut to the length of axes' column, which its older versions overflow."""
    return str((credentials or request.POST).get("username", ""))[:255]


def locked_out(request: HttpRequest, *args: object) -> HttpResponse:
    return error_pages.locked_out(request, settings.AXES_COOLOFF_TIME)
