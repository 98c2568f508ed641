"""Finds the dashboard's pages by following its links, so that a new page needs no listing here."""

from collections import deque
from datetime import timedelta
from itertools import cycle
from urllib.parse import parse_qsl, urlsplit

from django.urls import resolve
from django.utils import timezone

from jobs import Batch, JobQuery, JobTags, PreparedJob, monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.models import Attempt, Job, Release
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job, make_schedule


def route_of(url):
    return resolve(urlsplit(url).path).url_name


def parameters_of(url):
    """Their names, with every tag key as one."""
    names = (name for name, _ in parse_qsl(urlsplit(url).query))
    return {"".join(name.partition("tag.")[:2]) for name in names}


def crawl(reader, starts, features):
    """Yield each page whose URL has one of ``features(url)`` that no earlier page had."""
    waiting, seen = deque(starts), {feature for url in starts for feature in features(url)}
    while waiting:
        url = waiting.popleft()
        page = reader.get(url)
        assert page.status == 200, (url, page.text())
        yield page
        for element in page.soup.select("a[href^='/ops/'], [data-live][hx-get]"):
            link = element.get("href") or element["hx-get"]
            if route_of(link) != "export" and (new := set(features(link)) - seen):
                seen |= new
                waiting.append(link)


def populate(name=str):
    """A few jobs of every kind. Returns the pages to start from: no link leads to a confirmation.

    ``name`` makes each name and value from a word. None has a digit, which would read as a count.
    """
    now = timezone.now()
    tenants = cycle("abacdaefg")

    def add(state, count, hours_ago=0, queue="mail", labels=(), **columns):
        then = now - timedelta(hours=hours_ago, minutes=1)
        finished = {"finished_at": then} if state not in ("scheduled", "running") else {}
        columns = {"enqueued_at": then, "wire_name": name("report"), **finished, **columns}
        if state in ("succeeded", "dead_lettered"):
            columns |= {"run_ms": 40 * count, "release": name("older" if hours_ago else "newer")}
        for _ in range(count):
            tags = {"tenant": name(next(tenants)), name("region"): name(queue)}
            make_job(state, queue=name(queue), labels=map(name, labels), tags=tags, **columns)

    add("succeeded", 12, hours_ago=3)
    add("succeeded", 2, hours_ago=50, queue="video")
    add(
        "dead_lettered",
        8,
        labels=["billing"],
        error_type=f"shop.{name('Declined')}",
        location=f"shop.{name('billing')}:{name('charge')}",
    )
    add("dead_lettered", 2, hours_ago=50, queue="video", wire_name=name("encode"))
    add("dead_lettered", 3, hours_ago=3, queue="bulk")
    add("cancelled", 2, queue="video")
    add("scheduled", 2)
    add("scheduled", 1, due_at=now + timedelta(days=1))
    add("scheduled", 3, retrying=True, error_type="TimeoutError", queue="video")
    limit = {"limit_key": f"{name('partner')}:", "queue": "video"}
    add("scheduled", 2, due_at=now, waits_for="limit", **limit)
    add("running", 1, limit_key=limit["limit_key"], parent_id=monitor.list_jobs(limit=1)[0].id)
    Attempt.objects.filter(outcome=None).update(progress_done=40, progress_total=90)
    add("succeeded", 1, queue="celery", engine="celery")
    for release, hours_ago in (("older", 60), ("newer", 2)):
        Release.objects.create(name=name(release), started_at=now - timedelta(hours=hours_ago))

    def member(word):
        return PreparedJob(name(word), name("video"), timedelta(0), 1, JobTags.EMPTY, "{}")

    run = Batch(name("run"), [member("encode")] * 2, on_success=member("report")).enqueue()
    Job.objects.filter(batch_id=run).update(fair_key=name("acme"))
    operations.pause_key(name("acme"))
    make_worker([name("mail")], expires_in=3600)
    operations.pause_queue(name("bulk"), actor=name("ann"), reason=name("maintenance"))
    declined, *_, rarest = monitor.list_failures()
    operations.resolve_failure(declined.fingerprint, actor=name("ann"), reason=name("deployed"))
    operations.mute_failure(rarest.fingerprint, actor=name("ann"))
    make_schedule(name("nightly"), wire_name=name("report"), queue=name("mail"))
    operations.run_schedule(name("nightly"), actor=name("ann"))
    operations.run_schedule(name("nightly"), actor=name("ann"))
    operations.save_view(name("mine"), f"queue={name('mail')}&finished_since=-1h")
    operations.save_alert(
        name("dead"), filter=f"queue={name('mail')}", measure="dead_letters", per="tenant"
    )
    assert any(list(check_alerts()))
    done = operations.prepare_action("requeue", JobQuery(queue=name("bulk")), actor="ann")
    operations.confirm_action(done.id, actor="ann", reason=name("fixed"))
    operations.advance_action(done.id, 60)
    asked = operations.prepare_action("requeue", JobQuery(queue=name("video")), actor="ann")
    return ["/ops/", f"/ops/actions/{asked.id}/"]
