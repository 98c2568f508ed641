from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from jobs import JobQuery
from jobs.core.wording import precise_duration
from jobs.dashboard.views import job_list, timings
from jobs.models import Job, Release
from tests.dashboard.pages import parsed
from tests.support.rows import backfill, list_for_backfill, make_job
from tests.timings.test_findings import BIG, SMALL, add

pytestmark = pytest.mark.django_db


def deploy(name, hours_ago):
    Release.objects.create(name=name, started_at=timezone.now() - timedelta(hours=hours_ago))


@pytest.mark.smoke
def test_the_figures_and_the_jobs_behind_them(viewer):
    add(range(1, 20), SMALL), add([4000], BIG), make_job("cancelled")
    page = viewer.get("/ops/timings/")
    assert page.texts("#percentiles a") == [
        *("jobs 20", "p50 10 ms", "p95 19 ms", "p99 4 s", "max 4 s"),
        *("wait p95 0 ms", "worker time 4.19 s"),
    ]
    assert len(page.follow("#percentiles a", "jobs 20").ids) == 20
    slow = page.follow("#percentiles a", "p95 19 ms")
    assert slow.texts(".run-time") == ["4 s", "19 ms"]
    assert "min run 19 ms" in slow.texts(".chip")
    assert page.texts("#values td.name") == ["tenant big", "tenant small"]
    assert page.follow("#values th a", "jobs").texts("#values td.name")[0] == "tenant small"
    assert page.follow("#values .pill", "tenant big").texts("#values td.name") == ["mail"]


@pytest.mark.parametrize("within", ["", "min_run_ms=3&max_run_ms=12", "measure=wait&period=1h"])
def test_each_cell_of_the_heatmap_opens_its_jobs(viewer, within):
    add(range(30)), add([3 * 86_400_000])
    page = viewer.get(f"/ops/timings/?{within}")
    counts = []
    for cell in page.soup.select(".heatmap svg a"):
        counts.append(int(cell.title.text.rpartition(": ")[2].split()[0]))
        assert len(viewer.all_ids(cell["href"])) == counts[-1]
    assert f"jobs {sum(counts)}" == page.text("#percentiles a")


def test_a_percentile_ranks_only_values_with_enough_jobs(viewer, monkeypatch):
    monkeypatch.setattr(timings, "PAGE_SIZE", 1)
    add(range(20), SMALL), add([4000], BIG)
    page = viewer.get("/ops/timings/?sort=run_p95")
    assert (page.texts("#values td.name"), page.texts("#unranked")) == (["tenant small"], [])
    assert "fewer than 20 jobs" in page.follow("[rel=next]").text("#unranked")


def test_the_filters_own_times_replace_the_period(viewer):
    make_job("succeeded", run_ms=70, finished_at=timezone.now() - timedelta(days=400))
    assert "No job ran and finished" in viewer.get("/ops/timings/").text("#no-timings")
    for times in ("finished_since=0001-01-02", "finished_until=-399.5d"):
        page = viewer.get(f"/ops/timings/?{times}")
        assert "p50 70 ms" in page.texts("#percentiles a")
        assert page.texts("[aria-label=Period] [aria-current]") == []
        assert page.follow("#compare a").status == 200
    assert viewer.get("/ops/timings/compare/?finished_since=9999-01-01").status == 200


def test_the_page_says_while_older_jobs_are_being_timed(viewer):
    list_for_backfill(make_job("succeeded"))
    for path in ("/ops/timings/", "/ops/timings/compare/"):
        assert "incomplete. 1 job that an earlier" in viewer.get(path).text("#backfill")
    backfill()
    page = viewer.get("/ops/timings/")
    assert (page.texts("#backfill"), page.text("#percentiles a")) == ([], "jobs 1")


def test_comparing_releases(viewer):
    deploy("v1", 30), deploy("<v2>", 3), deploy("v3", 1)
    add(range(100, 130), BIG), add(range(300, 390, 3), BIG, release="<v2>")
    add([100] * 40, BIG, release="v3", failed_in="<v2>")
    page = viewer.get("/ops/timings/").follow("#compare a")
    assert page.text("h1") == "From <v2> to v3"
    page = page.press("Compare releases", old="v1", new="<v2>")
    assert page.text("#verdict") == "1 of 1 value changed beyond chance"
    assert page.texts("tbody td") == [
        *("mail", "128 ms", "384 ms", "▲ 3.0× slower"),
        *("0%", "57%", "▲ higher", "30", "30"),
    ]
    failed = page.follow("tbody a", "57%")
    assert len(failed.ids) == 40
    assert "failed at any time" in failed.texts(".chip")
    assert page.follow(".popover a", "tenant").texts("td.name") == ["tenant big"]
    page = viewer.get(f"{page.url}&state=succeeded")
    assert "no failure rate" in page.text("#method")
    assert "57%" not in page.text()


@pytest.mark.parametrize(
    ("within", "verdict"),
    [
        ("old=v1&new=v2&wire_name=mail", "Nothing changed beyond chance"),
        ("old=v1&new=v2", "No change in 1 value beyond chance; too few jobs to tell for 1 more"),
        ("old=v1&new=v2&wire_name=report", "Too few jobs to tell: no value has 20 on each side"),
        ("old=V1&new=v2", "Nothing to compare: this table has no job from V1"),
        ("old=v1&new=v3", "Nothing to compare: this table has no job from v3"),
        ("period=30d", "Nothing to compare: this table has no job from the period before"),
    ],
)
def test_what_was_not_compared_is_never_called_unchanged(viewer, within, verdict):
    add([100] * 20), add([100] * 20, release="v2")
    add([100] * 19, wire_name="report"), add([9000] * 50, wire_name="report", release="v2")
    # A period ends at the last whole second.
    Job.objects.update(finished_at=timezone.now() - timedelta(minutes=1))
    assert viewer.get(f"/ops/timings/compare/?{within}").text("#verdict") == verdict


def test_a_type_that_got_slower_leads_to_its_tenant_and_back(viewer):
    add([100] * 30, BIG), add([300] * 30, BIG, release="v2")
    add([100] * 30, SMALL), add([100] * 30, SMALL, release="v2")
    page = viewer.get("/ops/timings/compare/?old=v1&new=v2").follow("td.name a", "mail")
    assert page.texts("td.name") == ["tenant big", "tenant small"]
    assert page.text("#verdict") == "1 of 2 values changed beyond chance"
    page = viewer.get("/ops/timings/compare/?old=v1&new=v2&by=tag.tenant")
    assert page.follow("td.name a", "tenant big").texts("td.name") == ["mail"]


@pytest.mark.parametrize("path", ["jobs/", "timings/", "timings/compare/"])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("tag.Tenant=big", "tag.tenant=big"),
        ("tag.release=v1", "release=v1"),
        ("tag.type=Mail", "wire_name=mail"),
        ("label=queue:+q", "queue=q"),
        ("has=mail", "wire_name=mail"),
        ("tag.tenant=mail", None),
    ],
)
def test_a_field_typed_as_a_tag_is_offered(viewer, path, typed, meant):
    add([5], BIG)
    page = viewer.get(f"/ops/{path}?{typed}")
    offered = page.soup.select(".empty .pill")
    assert ("are not tags" in page.text(".empty")) == bool(meant and "tag." not in meant)
    assert [a["href"] for a in offered] == ([f"/ops/{path}?{meant}"] if meant else [])


def test_the_jobs_behind_a_wait_show_their_wait(viewer):
    make_job("succeeded", run_ms=233, wait_ms=227_000)
    page = viewer.get("/ops/timings/")
    waited = page.follow("#percentiles a", "wait p95 3 min 47 s")
    assert waited.texts(".row .wait") == ["Waited 3 min 47 s, then ran 233 ms"]
    assert page.follow("#percentiles a", "p95 233 ms").texts(".row .wait") == []


def test_a_period_where_there_is_none_is_translated(viewer):
    assert "Did you mean finished_since=-24h?" in viewer.get("/ops/jobs/?period=24h").text()


def test_a_page_rounds_milliseconds_down_as_the_stored_times_are():
    lengths = [timedelta(microseconds=n) for n in (-5, 169_900, 999_900, 1_000_000)]
    assert list(map(precise_duration, lengths)) == ["0 ms", "169 ms", "999 ms", "1 s"]


@pytest.mark.parametrize("path", ["", "jobs/histogram/", "dead-letters/", "timings/"])
def test_releases_are_marked_on_every_time_chart(viewer, path):
    deploy("long ago", 1000), deploy("v2", 2)
    earlier = timezone.now() - timedelta(hours=5)
    make_job("dead_lettered", run_ms=5, enqueued_at=earlier, release="v2")
    charts = viewer.get(f"/ops/{path}").soup.select(".chart")
    assert {tuple(mark.text for mark in chart.select(".release text")) for chart in charts} == {
        ("v2",)
    }


@pytest.mark.parametrize(
    ("hours_ago", "anchors"),
    [((23, 12), ["end", None]), ((23, 19), ["end"]), ((23, 22), [None]), ((13, 12), ["end"])],
)
def test_the_label_of_a_release_covers_neither_the_axis_nor_another(viewer, hours_ago, anchors):
    for hours in hours_ago:
        deploy(f"v{hours}", hours)
    make_job("succeeded", run_ms=5)
    labels = viewer.get("/ops/timings/").soup.select(".chart .release text")
    assert [label.get("text-anchor") for label in labels] == anchors
    assert labels[0].text == f"v{min(hours_ago)}"


def test_a_failure_and_a_job_name_their_release(viewer):
    add(range(9), wire_name="report")
    page = viewer.get(f"/ops/jobs/{make_job('dead_lettered', run_ms=7, release='v2')}/")
    assert page.text("#run-time") == "Run time 7 ms"
    assert "Of 10 stored jobs" in page.text("#among-its-type")
    assert page.follow("#among-its-type a", "3").texts(".run-time") == ["8 ms", "7 ms", "7 ms"]
    assert ", in v2" in page.follow(".facts a", "Its history and other jobs").text(".facts")


def test_the_slowest_first_over_pages_and_through_a_change_of_filter(viewer, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 2)
    ids = [make_job("succeeded", run_ms=ms, labels=["a"]) for ms in (5, None, 9, 5, None, None, 0)]
    page = viewer.get("/ops/jobs/").follow("#order a", "Slowest")
    order = [ids[place] for place in (2, 3, 0, 6, 5, 4, 1)]
    assert viewer.all_ids(page.url) == order
    assert page.follow(".row .pill").ids == page.press("Add", value="a").ids == order[:2]
    facets = page.follow("#sidebar a")
    assert facets.follow(".values a").ids == order[:2]
    assert "first=slowest" in unescape(page.follow("#histogram a").find("svg a")["href"])


@pytest.mark.parametrize(
    ("typed", "ms", "chip"),
    [
        ("250", 250, "250 ms"),
        (" 2S ", 2000, "2 s"),
        ("5m", 300_000, "5 min"),
        ("1.5 s", 1500, "1,500 ms"),
        ("1,500 ms", 1500, "1,500 ms"),
        ("3 min 20 s", 200_000, "200 s"),
        ("0", 0, "0 ms"),
    ],
)
def test_durations_as_people_type_them(viewer, typed, ms, chip):
    page = viewer.get("/ops/jobs/").press("Apply", max_wait_ms=typed)
    assert parsed(page.url) == JobQuery(max_wait_ms=ms)
    assert page.texts(".chip") == [f"max wait {chip}"]


@pytest.mark.parametrize(
    "path",
    [
        *(f"jobs/?min_run_ms={text}" for text in ("1,500s", "0.5", "-1", "1m30", "2x", "9" * 30)),
        *("jobs/?first=slowest&before=5", "jobs/?before=5ms:5", "jobs/?first=quickest"),
        *(f"timings/?{name}=nothing" for name in ("by", "sort", "measure", "period", "page")),
        *(
            f"timings/compare/?{text}"
            for text in ("old=a", "old=a&new=b&release=a", "old=%00&new=b")
        ),
    ],
)
def test_what_cannot_be_read_is_refused(viewer, path):
    assert viewer.get(f"/ops/{path}").status == 400
