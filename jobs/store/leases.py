"""Removing the rows of workers that have gone."""

from datetime import timedelta

from jobs import db
from jobs.models import CeleryWorker, Worker


def sign_off(worker: str) -> None:
    with db.writing():
        Worker.objects.filter(name=worker).delete()


def forget_dead_workers() -> None:
    long_ago = db.now() - timedelta(minutes=5)
    for workers in (Worker.objects, CeleryWorker.objects):
        dead = workers.filter(expires_at__lt=long_ago)
        # Looking first avoids SQLite's write lock.
        if dead.exists():
            with db.writing():
                dead.delete()
