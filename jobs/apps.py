from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate, pre_migrate
from django.utils.module_loading import autodiscover_modules

from jobs.client import registry
from jobs.integrations.tasks.finder import find_handler


class BackwaveConfig(AppConfig):
    name = "jobs"
    label = "backwave"
    verbose_name = "Backwave"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # These need the models.
        from jobs.index import maintenance
        from jobs.limits.arrivals import hold_arrivals
        from jobs.store import hooks

        # A test runner has not replaced them yet.
        self.real_databases = {alias: db.get("NAME") for alias, db in settings.DATABASES.items()}
        import_module("jobs.checks")
        pre_migrate.connect(maintenance.before_migrate, sender=self)
        post_migrate.connect(maintenance.after_migrate, sender=self)
        hooks.before_insert.append(hold_arrivals)
        registry.finders.append(find_handler)
        autodiscover_modules("jobs")
