"""What django-axes counts failed sign-ins by, and the page that it shows after too many."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from jobs.dashboard.error_pages import message_page


def user_name(request: HttpRequest, credentials: dict[str, str] | None) -> str:
    """Cut to the length of axes' column, which its older versions overflow."""
    return str((credentials or request.POST).get("username", ""))[:255]


def locked_out(request: HttpRequest, *args: object) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    message = f"Wait {seconds // 60} minutes, then try again."
    response = message_page(429, "Too many failed sign-ins", message)
    response["Retry-After"] = seconds
    return response
