"""Where the index joins the rest. Django imports this as it starts."""

from django.apps import apps
from django.db.models.signals import post_migrate, pre_migrate

from jobs.core import steps
from jobs.index import maintenance

pre_migrate.connect(maintenance.before_migrate, sender=apps.get_app_config("backwave"))
post_migrate.connect(maintenance.after_migrate, sender=apps.get_app_config("backwave"))
steps.registered["update the facet index"] = lambda worker: maintenance.maintain
