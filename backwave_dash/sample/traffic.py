"""Keeps the demo's data current: shifts old timestamps forward, and enqueues new jobs."""

import itertools
import logging
import random
import threading
from dataclasses import replace
from datetime import timedelta

from django.apps import apps
from django.db import DatabaseError, connections
from django.db.models import DateTimeField, F, Max

from backwave_dash.sample import mix
from backwave_dash.sample.jobs import import_products, reindex_catalogue, sync_stock
from jobs import JobTags, PreparedJob, db, enqueue_many
from jobs.index.maintenance import bulk_load
from jobs.models import Job, Schedule, Tick, Worker

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_JOBS = 4
# That is about three minutes, and an import takes two.
JOBS_BETWEEN_IMPORTS = 45
FLOOD = 600
MAX_DOWNTIME = timedelta(minutes=30)


def skip_downtime() -> None:
    """Move every stored time forward, as if the clock had stood still while the demo was off."""
    latest = Job.objects.aggregate(latest=Max("enqueued_at"))["latest"]
    if latest is None or (downtime := db.now() - latest) < MAX_DOWNTIME:
        return
    # Outcomes were still written for a moment after the last job was enqueued.
    downtime -= timedelta(minutes=1)
    with bulk_load(), db.writing():
        for model in apps.get_app_config("backwave").get_models():
            names = [f.name for f in model._meta.fields if isinstance(f, DateTimeField)]
            # A worker that was killed must not come back to life, and ticks follow the real clock.
            if names and model not in (Worker, Schedule, Tick):
                model._base_manager.update(**{name: F(name) + downtime for name in names})


def enqueue_continuously(stop: threading.Event) -> None:
    """Enqueue a job every few seconds until ``stop`` is set."""
    rng = random.Random()
    newest = Job.objects.aggregate(newest=Max("id"))["newest"] or 0
    for number in itertools.count(newest):
        jobs = [_under_its_tenant(mix.new_job(rng, mix.order_number(number)))]
        if (number - newest) % JOBS_BETWEEN_IMPORTS == 0:
            jobs += _catalogue_jobs(with_mistake=number == newest) + _flood()
        try:
            enqueue_many(jobs)
        except DatabaseError as error:
            logger.warning("A sample job could not be enqueued: %s", error)
        if stop.wait(SECONDS_BETWEEN_JOBS * rng.uniform(0.2, 1.8)):
            break
    connections.close_all()


def _under_its_tenant(job: PreparedJob) -> PreparedJob:
    tenant = next((tag.value for tag in job.tags if tag.key == "tenant"), None)
    return replace(job, order=job.order.under(tenant))


def _flood() -> list[PreparedJob]:
    """One tenant lists all its stock at once. Under its own fair key, that delays no other."""
    tags = JobTags.EMPTY.with_tag("tenant", "7").with_tag("region", "us")
    sync = sync_stock.using(tags=tags, fair_key="7")
    return [sync.prepare("7", f"SKU-{5000 + n}", n % 40) for n in range(FLOOD)]


def _catalogue_jobs(*, with_mistake: bool) -> list[PreparedJob]:
    """The mistake is an import that fails until its delimiter is edited."""
    tags = JobTags.EMPTY.with_tag("tenant", "42").with_tag("region", "eu")
    load = import_products.using(tags=tags)
    mistake = [load.prepare(file="outlet.csv", rows=1500, delimiter=";")] if with_mistake else []
    return [
        *mistake,
        reindex_catalogue.using(tags=tags).prepare(tenant="42", products=24),
        load.prepare(file="products.csv", rows=12_000),
    ]
