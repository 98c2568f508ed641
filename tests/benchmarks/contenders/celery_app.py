"""One Celery project, with its own settings, that records its tasks in the way RECORDING names.

Run as a script, it publishes that many tasks once a line arrives on the list ``go``.
"""

import os
import sys

import dj_database_url
import django
from celery import Celery, chord, signals
from redis import Redis

RECORDING = os.environ["RECORDING"]
TENANTS = 50

SECRET_KEY = "only-for-benchmarks"
DATABASES = {"default": dj_database_url.parse(os.environ["RECORDING_URL"], conn_max_age=600)}
INSTALLED_APPS = []

app = Celery("bench", broker=os.environ["CELERY_BROKER_URL"])
app.conf.update(worker_proc_alive_timeout=60)
redis = Redis.from_url(os.environ["CELERY_BROKER_URL"])

if RECORDING == "backwave":
    from jobs import JobTags, current_job
    from jobs.integrations.celery import install

    INSTALLED_APPS = ["jobs"]
    BACKWAVE = {"ENCRYPTION_KEYS": os.environ["BACKWAVE_ENCRYPTION_KEYS"].split()}
    install(app)
elif RECORDING == "chords":
    app.conf.update(result_backend=os.environ["CELERY_BROKER_URL"])
elif RECORDING.startswith("results"):
    INSTALLED_APPS = ["django_celery_results"]
    app.conf.update(result_backend="django-db", task_track_started=True)
    if RECORDING == "results-reusing":
        # Otherwise Celery closes Django's connection around every task.
        app.conf.update(CELERY_DB_REUSE_MAX=1_000_000)


@app.task(name="work", labels=["billing"])
def work(number):
    if RECORDING == "backwave":
        current_job().add_label("processed")
    redis.incr("done")
    return {"rows": number}


@app.task(name="member")
def member(number):
    return number


@signals.worker_ready.connect
def say_ready(**kwargs):
    redis.rpush("ready", 1)


def publish(count):
    say_ready()
    while not redis.blpop("go", 1):
        pass
    for number in range(count):
        if RECORDING == "chords":
            chord(member.s(each) for each in range(10))(work.si(number))
            continue
        options = {}
        if RECORDING == "backwave":
            options["tags"] = JobTags.EMPTY.with_tag("tenant", str(number % TENANTS))
        work.apply_async([number], **options)


if __name__ == "__main__":
    django.setup()
    publish(int(sys.argv[1]))
