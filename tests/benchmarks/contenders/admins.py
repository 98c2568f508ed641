"""The admin lists of Procrastinate and django-tasks-db, over jobs mixed as the workload's are."""

import sys

import dj_database_url
import django
from django.conf import settings
from django.contrib import admin
from django.core.management import call_command
from django.db import connection
from django.urls import path

from tests.benchmarks.browsing import serve

PATHS = {
    "Procrastinate": "/admin/procrastinate/procrastinatejob/",
    "django-tasks-db": "/admin/django_tasks_database/dbtaskresult/",
}

_JOBS = """(
    SELECT i, now() - interval '30 days' * (1 - i::float / {jobs}) AS at,
        'queue-' || i % 4 AS queue, 'shop.jobs.type_' || i % 20 AS task,
        jsonb_build_object('tenant', i % 2000) AS arguments,
        CASE WHEN i % 100 < 95 THEN 1 WHEN i % 100 < 97 THEN 2 ELSE 3 END AS fate
    FROM generate_series(1, {jobs}) AS i
) AS given"""
_LOAD = f"""
SET session_replication_role = replica;
INSERT INTO procrastinate_jobs (queue_name, task_name, args, status, attempts)
SELECT queue, task, arguments,
    (ARRAY['succeeded', 'failed', 'todo'])[fate]::procrastinate_job_status, (fate < 3)::int
FROM {_JOBS};
INSERT INTO procrastinate_events (job_id, type, at)
SELECT i, event::procrastinate_job_event_type, at FROM {_JOBS}, unnest(CASE fate
    WHEN 1 THEN ARRAY['deferred', 'started', 'succeeded']
    WHEN 2 THEN ARRAY['deferred', 'started', 'failed'] ELSE ARRAY['deferred'] END) AS event;
INSERT INTO django_tasks_database_dbtaskresult (
    id, status, enqueued_at, started_at, finished_at, args_kwargs, priority, task_path, worker_ids,
    queue_name, backend_name, run_after, exception_class_path, traceback)
SELECT gen_random_uuid(), (ARRAY['SUCCESSFUL', 'FAILED', 'READY'])[fate], at,
    CASE WHEN fate < 3 THEN at END, CASE WHEN fate < 3 THEN at END,
    jsonb_build_object('args', '[]'::jsonb, 'kwargs', arguments), 0, task, '[]', queue, 'default',
    '9999-01-01', '', ''
FROM {_JOBS};
RESET session_replication_role
"""

urlpatterns = []


def main(url, jobs=None):
    """Load that many jobs; without a number, serve the pages."""
    contrib = ("admin", "auth", "contenttypes", "sessions", "messages")
    processors = ["auth.context_processors.auth", "messages.context_processors.messages"]
    settings.configure(
        SECRET_KEY="only-for-benchmarks",
        ALLOWED_HOSTS=["localhost"],
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        DATABASES={"default": dj_database_url.parse(url, conn_max_age=600)},
        INSTALLED_APPS=[
            *(f"django.contrib.{name}" for name in contrib),
            *("procrastinate.contrib.django", "django_tasks", "django_tasks_db"),
        ],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {
                    "context_processors": [
                        "django.template.context_processors.request",
                        *(f"django.contrib.{name}" for name in processors),
                    ]
                },
            }
        ],
    )
    django.setup()
    urlpatterns.append(path("admin/", admin.site.urls))
    if jobs is None:
        serve()
        return
    call_command("migrate", verbosity=0)
    with connection.cursor() as cursor:
        cursor.execute(_LOAD.format(jobs=int(jobs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
