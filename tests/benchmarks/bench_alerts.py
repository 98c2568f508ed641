"""A round of 100 alerts: against the sidebar, beside a drain, and in three workers' memory."""

import itertools
from datetime import timedelta
from functools import partial

import psutil

from jobs import monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.models import Alert, AlertChecker, Worker
from tests.benchmarks.contenders.running import ours
from tests.benchmarks.sites import open_site
from tests.support.waiting import wait_for

DATABASES = ["postgres"]

RULES, PER_TENANT = 100, 20
MEASURES = [
    ("dead_letters", 5),
    ("failure_rate", 0.2),
    ("run_p95", timedelta(seconds=5)),
    ("oldest_wait", timedelta(minutes=10)),
    ("new_failure", 0),
]
FILTERS = ["", "label=billing", "tag.region=eu", "queue=default&not.label=priority"]
# Longer than the alerts' interval, so that the drain meets its share of rounds.
DRAINED_JOBS = 150_000


def run(bench):
    with open_site(bench, bench.jobs) as site:
        # Otherwise the site's worker would check them too.
        AlertChecker.objects.update_or_create({"worker": _keep_duty()}, id=1)
        _save_rules()
        site.get("jobs/facets/")
        rounds = bench.time({"a round": lambda: list(check_alerts())}, rounds=5)
        figures = rounds | bench.interleave(
            {"sidebar": partial(site.get, "jobs/facets/")}, rounds=15
        )
        assert [alert.problem for alert in monitor.list_alerts()] == [""] * RULES
        bench.report(
            "100 alerts", figures, "ms", ratio=figures["a round"] / figures["sidebar"], at_most=100
        )
    _memory(bench)
    drains = {"with": partial(_drain, bench, True), "without": partial(_drain, bench, False)}
    rates = bench.interleave(drains, rounds=1, warm_up=0)
    bench.report(
        "Drain beside 100 alerts",
        rates,
        "jobs/s",
        ratio=rates["with"] / rates["without"],
        at_least=0.9,
    )


def _keep_duty():
    now = monitor.now()
    times = {"started_at": now, "seen_at": now, "expires_at": now + timedelta(hours=1)}
    return Worker.objects.create(name="bench", concurrency=0, **times).name


def _save_rules():
    kinds = itertools.cycle(itertools.product(FILTERS, MEASURES))
    windows = itertools.cycle(timedelta(minutes=n) for n in (10, 60, 240))
    for number, (filter, (measure, above)) in zip(range(RULES), kinds, strict=False):
        per = "tenant" if number < PER_TENANT else None
        operations.save_alert(
            str(number), filter=filter, measure=measure, above=above, window=next(windows), per=per
        )


def _memory(bench):
    with bench.database(bench.jobs) as database:
        _save_rules()
        start = partial(database.processes.manage, "backwave_worker", "--maintenance-only")
        workers = [start() for _ in range(3)]
        wait_for(lambda: len(monitor.list_workers()) == 3)
        wait_for(lambda: not Alert.objects.filter(checked_at=None).exists(), timeout=120)
        sizes = sorted(psutil.Process(each.pid).memory_info().rss / 2**20 for each in workers)
        bench.report(
            "Three workers' memory",
            dict(zip(("third", "second", "on duty"), sizes, strict=True)),
            "MB",
        )


def _drain(bench, with_alerts):
    with bench.database(bench.jobs) as database:
        if with_alerts:
            _save_rules()
        return ours(database).drain(min(DRAINED_JOBS, bench.jobs))
