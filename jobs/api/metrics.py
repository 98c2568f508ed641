"""Prometheus gauges, read through the Monitor at each scrape."""

from collections.abc import Iterator
from datetime import timedelta

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from jobs import JobQuery, JobState, monitor
from jobs.alerts.reads import get_alerting_status
from jobs.conf import config
from jobs.monitor.waiting import count_startable

TIMINGS_PERIOD = timedelta(minutes=5)
QUANTILES = {"0.5": "p50", "0.95": "p95", "0.99": "p99", "1": "max"}


class JobsCollector(Collector):
    def collect(self) -> list[Gauge]:
        with monitor.snapshot(config().query_time_limit):
            return [*_queues(), *_workers(), *_dead_letters(), *_timings(), *_alerts()]


def _queues() -> Iterator[Gauge]:
    queues, now = monitor.list_queues(), monitor.now()
    jobs = Gauge("backwave_jobs", "Stored jobs.", labels=["state", "queue"])
    for state in JobState:
        counts = {f.value: f.count for f in monitor.get_field_facet("queue", JobQuery(state=state))}
        # Zero, not a missing series, so that an alert sees the first dead letter as a rise.
        for queue in queues:
            jobs.add_metric([state.value, queue.name], counts.get(queue.name, 0))
    wait = Gauge(
        "backwave_oldest_wait_seconds", "How long the oldest due job has waited.", labels=["queue"]
    )
    paused = Gauge("backwave_queue_paused", "1 if the queue is paused.", labels=["queue"])
    held = Gauge("backwave_held_jobs", "Due jobs that wait for a limit.", labels=["queue"])
    due = Gauge("backwave_due_jobs", "Jobs that a new worker could start now.", labels=["queue"])
    startable = count_startable()
    for queue in queues:
        due.add_metric([queue.name], startable.get(queue.name, 0))
        held.add_metric([queue.name], queue.held)
        wait.add_metric([queue.name], (now - (queue.oldest_due_at or now)).total_seconds())
        paused.add_metric([queue.name], bool(queue.paused_at))
    yield from (jobs, wait, paused, held, due)


def _workers() -> Iterator[Gauge]:
    live = [worker for worker in monitor.list_workers() if worker.concurrency]
    # A worker also holds short jobs that wait for one of its slots.
    busy = sum(min(len(worker.running), worker.concurrency) for worker in live)
    slots = sum(worker.concurrency for worker in live)
    yield Gauge("backwave_live_workers", "Live worker processes that run jobs.", value=len(live))
    yield Gauge("backwave_slots", "How many jobs the live workers can run at once.", value=slots)
    yield Gauge("backwave_busy_slots", "How many of those slots run a job.", value=busy)


def _dead_letters() -> Iterator[Gauge]:
    keys, series_left = config().metrics_tag_keys, config().metrics_max_series
    dead = JobQuery(state=JobState.DEAD_LETTERED)
    facets = {key: monitor.get_tag_facet(key, dead, limit=series_left + 1) for key in keys}
    counts = Gauge("backwave_dead_letters", "Dead letters by keyed tag.", labels=["key", "value"])
    cut = Gauge(
        "backwave_dead_letters_cut", "1 if the cap on series left out values.", labels=["key"]
    )
    # Each key gets an equal share, and what the smaller ones leave goes to the larger.
    for done, key in enumerate(sorted(keys, key=lambda key: len(facets[key]))):
        shown = facets[key][: series_left // (len(keys) - done)]
        series_left -= len(shown)
        for facet in shown:
            counts.add_metric([key, facet.value], facet.count)
        cut.add_metric([key], len(shown) < len(facets[key]))
    yield from (counts, cut)


def _timings() -> Iterator[Gauge]:
    recent = JobQuery(finished_since=monitor.now().replace(microsecond=0) - TIMINGS_PERIOD)
    limit = config().metrics_max_series
    cut = Gauge("backwave_timings_cut", "1 if the cap on series left out values.", labels=["by"])
    for noun, field in (("queue", "queue"), ("type", "wire_name")):
        rows = monitor.get_field_timings(field, recent, limit=limit + 1)
        cut.add_metric([field], len(rows) > limit)
        for measure in ("run", "wait"):
            gauge = Gauge(
                f"backwave_{noun}_{measure}_seconds",
                f"{measure.capitalize()} times of the jobs that finished in the last five minutes.",
                labels=[field, "quantile"],
            )
            for row in rows[:limit]:
                for quantile, name in QUANTILES.items():
                    ms = getattr(getattr(row, measure), name)
                    gauge.add_metric([row.value or "", quantile], ms / 1000)
            yield gauge
    yield cut


def _alerts() -> Iterator[Gauge]:
    status, now = get_alerting_status(), monitor.now()
    yield Gauge(
        "backwave_alerts_checked_timestamp_seconds",
        "When a worker last got through every alert, or 0.",
        value=status.checked_at.timestamp() if status.checked_at else 0,
    )
    yield Gauge(
        "backwave_alerts_oldest_unsent_seconds",
        "How long the oldest undelivered message has waited, or 0.",
        value=(now - (status.oldest_unsent_at or now)).total_seconds(),
    )
    firing = Gauge("backwave_alert_firing", "How many values fire.", labels=["name"])
    broken = Gauge("backwave_alert_broken", "1 if it cannot fire.", labels=["name"])
    for alert in monitor.list_alerts():
        firing.add_metric([alert.name], len(alert.states))
        broken.add_metric([alert.name], bool(alert.problem))
    yield from (firing, broken)
