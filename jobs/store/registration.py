"""Where the store joins the rest. Django imports this as it starts."""

from typing import Any

from django.apps import apps
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from jobs import db
from jobs.models import KeySecret
from jobs.store import secret


@receiver(post_migrate, sender=apps.get_app_config("backwave"))
def add_secret(using: str, **given: Any) -> None:
    """Also after a flush. A migration backwards may have left no table for it."""
    is_ours = db.is_migrated_here(using)
    if is_ours and KeySecret._meta.db_table in db.connection().introspection.table_names():
        secret.add_if_new()
