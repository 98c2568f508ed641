"""Where users sign in and out: ``jobs.auth_urls`` if it is mounted, or else the host's pages."""

from typing import Any

from django.conf import global_settings, settings
from django.contrib.auth import get_user_model
from django.urls import NoReverseMatch, Resolver404, resolve, reverse


def sign_in_url() -> str:
    return find_sign_in_url() or str(settings.LOGIN_URL)


def find_sign_in_url() -> str | None:
    """A LOGIN_URL that the project set may be served by something else, so it is trusted."""
    if ours := _url("backwave_auth:login"):
        return ours
    if settings.LOGIN_URL == global_settings.LOGIN_URL:
        try:
            resolve(settings.LOGIN_URL)
        except Resolver404:
            return _url("admin:login")
    return str(settings.LOGIN_URL)


def account_links(user: Any) -> dict[str, str | None]:
    """The account menu's pages, where they exist and the user may go."""
    model = get_user_model()._meta
    manages_users = getattr(user, "is_staff", False) and user.has_perm(
        f"{model.app_label}.change_{model.model_name}"
    )
    users = f"admin:{model.app_label}_{model.model_name}_changelist"
    return {
        "sign_out": _account_url("logout"),
        "change_password": _account_url("password_change") if user.has_usable_password() else None,
        "manage_users": _url(users) if manages_users else None,
    }


def _account_url(name: str) -> str | None:
    return _url(f"backwave_auth:{name}") or _url(name)


def _url(name: str) -> str | None:
    try:
        return reverse(name)
    except NoReverseMatch:
        return None
