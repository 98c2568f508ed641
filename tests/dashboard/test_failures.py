"""Failures on the overview, on the dead letters page and on their own page."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobState, JobTags, monitor, operations
from jobs.models import FailureRecord
from jobs.testing import drain
from tests.handlers import failures as handlers
from tests.handlers.failures import charge
from tests.support.rows import make_job

MARKER = "s3cret-marker"


def dead(name, count=1, hours_ago=0, **columns):
    ended = timezone.now() - timedelta(hours=hours_ago)
    ids = [
        make_job("dead_lettered", wire_name=name, finished_at=ended, **columns)
        for _ in range(count)
    ]
    return monitor.get_job(ids[0]).fingerprint


def test_triage_puts_regressed_and_new_failures_first_and_muted_ones_away(viewer):
    dead("large", 5, hours_ago=30)
    dead("fresh", location="shop.orders.billing:charge")
    operations.resolve_failure(dead("fixed", 6, hours_ago=30))
    operations.mute_failure(dead("noisy", 7))
    operations.resolve_failure(back := dead("back"))
    FailureRecord.objects.filter(pk=back).update(resolved_at=timezone.now() - timedelta(hours=1))
    make_job("dead_lettered", wire_name="from the last release", fingerprint=None)

    page = viewer.get("/ops/dead-letters/")
    assert page.texts(".group") == [
        "TimeoutError regressed back",
        "TimeoutError new fresh …billing:charge",
        "TimeoutError large",
        "TimeoutError resolved fixed",
    ]
    assert page.text("h1") == "21 dead letters"
    assert "1 muted failure is left out of this table, with 7 dead letters" in page.text("#muted")
    assert "leaves out 1 dead letter that an earlier release stored" in page.text("#ungrouped")
    assert page.follow("#muted a").texts(".group") == ["TimeoutError muted noisy"]
    assert "noisy" not in viewer.get("/ops/").text("#failures")


@pytest.mark.parametrize("path", ["/ops/", "/ops/dead-letters/"])
def test_a_requeue_leaves_the_incident_in_the_chart_and_the_table(viewer, monkeypatch, path):
    tagged = charge.using(tags=JobTags.EMPTY.with_tag("region", "eu"))
    ids = [tagged.enqueue("card") for _ in range(3)]
    charge.enqueue("card")
    drain()
    legend = "3 ended in a dead letter 3 did not in 3 jobs"
    url = f"{path}?tag.region=eu&finished_since=-2h"
    assert legend in viewer.get(url).text("#history figcaption")

    monkeypatch.setattr(handlers, "BROKEN", set())
    operations.requeue(ids)
    for _ in ("while they wait", "after they have succeeded"):
        page = viewer.get(url)
        assert legend in page.text("#history figcaption")
        assert page.follow("#history figcaption a").ids == ids[::-1]
        assert page.texts("tr:has(.group) .number")[:2] == ["0", "3"]
        drain()
    failure = page.follow("a.group")
    assert failure.text("#affected h2") == "No dead letters now"
    assert failure.ids == ids[::-1]


def test_requeue_all_takes_exactly_the_failures_jobs_within_the_filter(operator):
    line = {"location": "shop:charge", "wire_name": "charge"}
    wanted = make_job("dead_lettered", tags={"region": "eu"}, **line)
    make_job("dead_lettered", tags={"region": "us"}, **line)
    make_job("dead_lettered", tags={"region": "eu"}, wire_name="charge", location="shop:refund")
    page = operator.get(f"/ops/failures/{monitor.get_job(wanted).fingerprint}/")
    page = page.press("Add", key="region", value="eu")
    assert page.find("h1").text == "TimeoutError in shop:charge"
    assert page.texts(".chip") == ["region eu"]
    page.press("Requeue all 1").press("Requeue 1 job")
    assert [job.id for job in monitor.list_jobs() if job.state is JobState.SCHEDULED] == [wanted]


def test_evidence_needs_the_permission_follows_the_filter_and_is_audited(operator, admin):
    older = make_job("dead_lettered", error=f"older {MARKER}", tags={"region": "eu"})
    url = f"/ops/failures/{dead('report', error=f'latest {MARKER}')}/"
    assert MARKER not in operator.get(url).html
    assert monitor.list_audit() == []
    assert f"latest {MARKER}" in admin.get(url).text("#evidence")
    assert f"older {MARKER}" in admin.get(f"{url}?tag.region=eu").text("#evidence")
    assert [entry.job_ids for entry in monitor.list_audit()] == [[older], [older, older + 1]]


def test_two_operators_change_a_status_with_notes(operator, admin, viewer):
    url = f"/ops/failures/{dead('report')}/"
    stale = admin.get(url)
    resolved = operator.get(url).press("Resolve", reason="<b>Deployed</b>")
    assert (resolved.text("#status"), resolved.url) == ("resolved", url)
    assert "operator resolved it “<b>Deployed</b>”" in resolved.text("#notes")
    assert "was resolved already" in stale.press("Resolve").text(".notices")
    refused = stale.press("Mute", reason="Too loud")
    assert "it is now resolved. Your note was not saved: “Too loud”" in refused.text(".notices")
    assert refused.press("Reopen").text("#status") == "new"
    assert "reopened" in operator.get("/ops/audit/").text("tbody")

    assert "Deployed" not in (seen := viewer.get(url)).html
    assert seen.texts("#failure-actions") == []
    assert viewer.post(f"{url}mute/").status == 403
    assert operator.get(f"{url}mute/").status == 405
    assert operator.post(f"{url}delete/").status == 404


def test_bad_addresses_say_what_is_wrong(viewer):
    url = f"/ops/failures/{dead('report')}/"
    assert viewer.get("/ops/failures/0123456789abcdef/").status == 404
    assert viewer.get("/ops/failures/nonsense/").status == 404
    for query in ("state=running", "period=1y", f"fingerprint={'0' * 16}"):
        assert viewer.get(f"{url}?{query}").status == 400
    assert "16 hexadecimal digits" in viewer.get("/ops/jobs/?fingerprint=abc").text()
    assert viewer.get("/ops/jobs/filter/?page=failure").status == 400
