from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from jobs import db
from jobs.client import registry
from jobs.integrations.tasks.finder import find_handler

# Each adds its maintenance step and its hooks, in this order.
FEATURES = ("limits", "schedules", "integrations.celery", "alerts", "operations", "index", "store")


class BackwaveConfig(AppConfig):
    name = "jobs"
    label = "backwave"
    verbose_name = "Backwave"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # A test that changes INSTALLED_APPS comes here again, when the names are the test's.
        for alias, each in settings.DATABASES.items():
            db.real_names.setdefault(alias, each.get("NAME"))
        import_module("jobs.checks")
        for feature in FEATURES:
            import_module(f"jobs.{feature}.registration")
        registry.finders.append(find_handler)
        autodiscover_modules("jobs")
