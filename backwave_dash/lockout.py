"""The page that django-axes shows after too many failed sign-ins."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from jobs.dashboard.error_pages import message_page


def locked_out(request: HttpRequest, *args: object) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    message = f"Wait {seconds // 60} minutes, then try again."
    response = message_page(429, "Too many failed sign-ins", message)
    response["Retry-After"] = seconds
    return response
