"""The Django project in which a contender runs."""

import dj_database_url
import django
from django.conf import settings


def set_up(url, apps, *, lasting=False, **more):
    """As in a new project, no connection outlives its request or job, unless ``lasting``."""
    settings.configure(
        SECRET_KEY="only-for-benchmarks",
        DATABASES={"default": dj_database_url.parse(url, conn_max_age=600 if lasting else 0)},
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", *apps],
        **more,
    )
    django.setup()
