"""The Schedules page in a process that lacks the code, and what pages say of held jobs."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import enqueue_many, monitor
from jobs.limits.limiter import Limiter
from jobs.models import Schedule
from jobs.schedules.firing import fire_due
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.testing import drain
from tests.dashboard.pages import OPERATOR, Reader
from tests.handlers.limits import hourly, one_at_a_time, sleepy
from tests.support.rows import make_schedule

URL = "/ops/schedules/"


@pytest.fixture
def sign_in(client, make_user):
    def as_user_with(*permissions):
        client.force_login(make_user("ann", *permissions))
        return Reader(client)

    return as_user_with


def test_a_schedule_in_words_with_its_gap_and_its_skipped_ticks(sign_in):
    hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    make_schedule("<b>sync</b>", cron="@hourly", next_tick=hour - timedelta(hours=4))
    reader = sign_in(*OPERATOR)
    page = reader.get(URL)
    assert page.text(".schedule h2") == "<b>sync</b>"
    assert "no worker" in page.text(".schedule header")
    assert "overdue by 4 h" in page.text(".facts")
    assert "At the start of every hour" in page.text(".facts")

    fire_due(["<b>sync</b>"])
    page = reader.get(URL).press("Run now <b>sync</b>")
    assert "enqueued nothing" in page.text(".notices")
    skipped, enqueued, missed = page.texts(".tick-list li")
    [job] = monitor.list_jobs()
    assert skipped.startswith("skipped")
    assert skipped.endswith(f"by hand in favour of job #{job.id}")
    assert enqueued.startswith("scheduled")
    assert missed.startswith("missed 4 ticks, from")
    assert page.follow("a", "All with its tag").ids == [job.id]


def test_pause_resume_and_run_now_are_audited_and_harmless_twice(sign_in):
    make_schedule("sync", overlap=True)
    page = sign_in(*OPERATOR).get(URL)
    page.press("Pause sync", reason="The partner is down")
    assert "it was paused" in page.press("Pause sync").text(".facts")
    assert "enqueued job" in page.press("Run now sync").text(".notices")
    assert "has been run by hand since" in page.press("Run now sync").text()
    page.reader.get(URL).press("Resume sync")
    entries = [(each.action, each.reason) for each in monitor.list_audit(actor="ann")]
    assert entries == [
        ("resume_schedule", ""),
        ("run_schedule", ""),
        ("pause_schedule", "The partner is down"),
    ]
    assert monitor.count_jobs() == 1


@pytest.mark.parametrize("action", ["pause", "resume", "run"])
def test_an_action_needs_the_permission_and_a_post(sign_in, action):
    make_schedule("sync")
    reader, url = sign_in("view_job"), f"{URL}{action}/?name=sync"
    assert not reader.get(URL).soup.select(".schedule button")
    assert (reader.post(url).status, reader.get(url).status) == (403, 405)
    assert (Schedule.objects.get().paused_at, monitor.count_jobs()) == (None, 0)


def test_a_held_jobs_page_names_its_limit_and_links_to_the_holder(sign_in):
    holder, _, third = enqueue_many(one_at_a_time.prepare(name) for name in "abc")
    limiter = Limiter("test", 60)
    limiter.run(claim_jobs(ClaimRequest("test", [], 5, 60, limited_types=limiter.types)).candidates)
    reader = sign_in(*OPERATOR)
    page = reader.get(f"/ops/jobs/{third}/")
    assert page.text(".heading .state") == "held"
    assert page.text("#hold").replace(" .", ".").replace(" :", ":") == (
        f"It waits for the limit l.one: 1 at once. Running under it: #{holder}. "
        "Held ahead of this one: 1 job. The held jobs of this type"
    )
    assert page.follow("#hold a").url == f"/ops/jobs/{holder}/"
    assert page.texts("#job-actions [formaction]") == ["Cancel job"]
    queues = reader.get("/ops/queues/")
    assert len(queues.follow("a[href*='phase=held']", "2").ids) == 2
    assert "no worker" not in queues.text("#queues")


def test_a_rate_and_a_snooze_are_explained(sign_in):
    *_, held = enqueue_many(hourly.prepare(account="a-secret") for _ in range(3))
    snoozed = sleepy.enqueue(1, seconds=60)
    drain()
    reader = sign_in("view_job")
    page = reader.get(f"/ops/jobs/{held}/")
    assert "2 starts an hour, for each account. Its rate counts 2 recent starts," in page.text()
    assert "a-secret" not in page.html
    assert "asked to run again later" in reader.get(f"/ops/jobs/{snoozed}/").text("#attempts")
