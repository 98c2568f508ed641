from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate
from django.utils.module_loading import autodiscover_modules


class BackwaveConfig(AppConfig):
    name = "jobs"
    label = "backwave"
    verbose_name = "Backwave"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("jobs.checks")
        index = import_module("jobs.index.maintenance")
        pre_migrate.connect(index.before_migrate, sender=self)
        post_migrate.connect(index.after_migrate, sender=self)
        autodiscover_modules("jobs")
