"""What ``celery -A`` loads. As in a real project, this runs before ``django.setup()``."""

from jobs.integrations.celery import install
from tests.celery_fleet.tasks import app

install(app)
