"""The page on which users change their own password."""

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin
from django.urls import reverse_lazy


class PasswordChangeView(SuccessMessageMixin, views.PasswordChangeView):  # type: ignore[type-arg]
    template_name = "backwave/change_password.html"
    success_url = reverse_lazy("backwave:overview")
    success_message = "Your password is changed. Your other sessions are signed out."
