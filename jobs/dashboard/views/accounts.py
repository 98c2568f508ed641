"""Signing in and out, and changing one's own password."""

from http import HTTPStatus
from typing import Any
from unicodedata import normalize

from django.apps import apps
from django.contrib import messages
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse_lazy

from jobs.dashboard.access import account_page, public_page
from jobs.dashboard.account_links import sign_in_url
from jobs.dashboard.error_pages import locked_out
from jobs.dashboard.links import Redirect
from jobs.operations import guessing


class _PasswordChangeView(views.PasswordChangeView):
    template_name = "backwave/change_password.html"
    success_url = reverse_lazy("backwave:overview")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        text = "Your password is changed. Your other sessions are signed out."
        messages.success(self.request, text, fail_silently=True)
        return super().form_valid(form)


class _SignInForm(AuthenticationForm):
    def confirm_login_allowed(self, user: Any) -> None:
        """The session is for the whole site, so this is no way in for anyone else."""
        super().confirm_login_allowed(user)
        if not user.has_perm("backwave.view_job"):
            raise ValidationError(
                "This account may not see jobs. It needs the permission backwave.view_job."
            )


class _SignInView(views.LoginView):
    template_name = "backwave/sign_in.html"
    next_page = "backwave:overview"
    form_class = _SignInForm

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if apps.is_installed("axes"):  # It sets the host's own limits.
            return super().post(request, *args, **kwargs)
        name = normalize("NFKC", request.POST.get("username", "")[:1000]).strip().casefold()
        address = request.META.get("REMOTE_ADDR", "")
        if not guessing.may_try(name, address):
            return locked_out(request, guessing.WINDOW)
        response = super().post(request, *args, **kwargs)
        if response.status_code == HTTPStatus.FOUND:
            guessing.forget_tries(name, address)
        return response


sign_in = public_page(_SignInView.as_view())
change_password = account_page(_PasswordChangeView.as_view())


@public_page
def sign_out(request: HttpRequest) -> HttpResponseBase:
    if request.method == "GET":
        if not request.user.is_authenticated:
            return Redirect(sign_in_url())
        return render(request, "backwave/sign_out.html")
    return views.LogoutView.as_view(next_page=sign_in_url())(request)
