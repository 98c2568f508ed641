import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from backwave_dash.sample.seeding import seed_jobs
from jobs import monitor, operations
from jobs.dashboard.views import job_list
from tests.dashboard.pages import HTMX, parsed, text_of
from tests.support.rows import make_job

LABELS = ["red,blue", "a+b", "r&d #1", "50%_off", "env=prod", " padded ", "😀" * 500]
LABELS += ["Cafe", "cafe", "café", "請求", "v1.2", "v12", "<b>x</b>"]
KEYED = [("at", "09:30"), ("ref", "QUJDRA=="), ("env", "prod"), ("a=b&c", "d"), ("tag.x", "y")]


def test_each_pill_shows_its_text_and_finds_only_its_own_job(viewer):
    make_job(labels=["red", "blue", "a b", "50x_off", "padded"])
    expected = {make_job(labels=[label]): ("label", [label]) for label in LABELS}
    expected |= {make_job(tags=[pair]): ("keyed", list(pair)) for pair in KEYED}
    page = viewer.get("/ops/jobs/")
    for id, (look, parts) in expected.items():
        pill = page.find(f"#job-{id} .pill")
        assert look in pill["class"]
        assert [part.get_text().replace("␣", " ") for part in pill.select("bdi")] == parts
        assert viewer.get(pill["href"]).ids == [id]


@pytest.mark.smoke
def test_markup_in_any_name_stays_text_on_every_page(admin):
    evil = '"><img src=x>'
    names = {"wire_name": evil, "queue": evil, "error_type": evil, "error": evil}
    id = make_job("dead_lettered", labels=[evil], tags={evil: evil}, kwargs={evil: evil}, **names)
    query = admin.get("/ops/jobs/").find(".pill")["href"].partition("?")[2]
    admin.get(f"/ops/jobs/?{query}").press("Cancel all matching").press("Cancel 1 job", reason=evil)
    make_job("dead_lettered", tags={evil: evil}, **names)
    paths = ["", "jobs/", "jobs/facets/", "dead-letters/"]
    paths = [*paths, *(f"{path}?{query}" for path in paths), f"jobs/{id}/", "queues/", "audit/"]
    for path in [*paths, "jobs/suggestions/?dimension=key", f"jobs/?{evil}=1"]:
        page = admin.get(f"/ops/{path}")
        assert evil in page.text()
        assert not page.soup.select("img[src=x]")


def test_a_job_with_two_values_is_listed_and_counted_once(viewer):
    id = make_job(tags=[("tenant", "42"), ("tenant", "43")], labels=["a"])
    make_job(tags={"other": "42"})
    for query in ("tag.tenant=42&tag.tenant=43", "label=a&label=a", "has=tenant"):
        assert viewer.get(f"/ops/jobs/?{query}").ids == [id]
        assert viewer.get(f"/ops/jobs/facets/?{query}", HTMX).text("#total") == "1 job"


def test_a_pill_on_page_two_keeps_the_filter_and_restarts_paging(viewer, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 2)
    ids = [make_job("dead_lettered", queue="mail", labels=["a"]) for _ in range(3)]
    make_job("dead_lettered", queue="mail")
    make_job("dead_lettered", queue="video", labels=["a"])
    second = viewer.get("/ops/jobs/?state=dead_lettered&queue=mail").follow("[rel=next]")
    assert second.ids == ids[1::-1]
    narrowed = second.follow(".row .pill")
    assert narrowed.url == "/ops/jobs/?state=dead_lettered&queue=mail&label=a"
    assert narrowed.ids == ids[:0:-1]
    assert narrowed.follow(".row .pill.active").url == "/ops/jobs/?state=dead_lettered&queue=mail"
    assert narrowed.follow(".chip", "queue mail").url == "/ops/jobs/?state=dead_lettered&label=a"


def test_active_tags_lead_and_an_unusual_row_folds_the_rest(viewer):
    make_job(labels=[f"l{n}" for n in range(10)], tags={"z": "1"})
    page = viewer.get("/ops/jobs/?label=l9")
    assert page.texts(".row > .pills > .pill")[:3] == ["l9", "z 1", "l0"]
    assert (page.text(".overflow summary"), len(page.texts(".overflow .pill"))) == ("+4", 4)


@pytest.mark.parametrize("path", ["jobs/", "jobs/facets/", "audit/"])
def test_5_rows_and_50_take_no_more_queries(admin, path):
    counts = []
    for more in (5, 45):
        for n in range(more):
            id = make_job("dead_lettered", labels=[f"l{n}"], tags={"tenant": str(n)})
            operations.cancel([id], actor="admin")
        admin.get("/ops/queues/")
        with CaptureQueriesContext(connection) as queries:
            assert admin.get(f"/ops/{path}").status == 200
        counts.append(len(queries))
    assert counts[0] >= counts[1]


def test_an_empty_result_offers_the_tag_in_another_case(viewer):
    id = make_job(tags={"Region": "Österreich"}, queue="mail")
    page = viewer.get("/ops/jobs/?queue=mail&tag.region=österreich")
    assert "No job matches" in page.text("#no-jobs")
    assert page.follow("#no-jobs .pill", "Region Österreich").ids == [id]


@pytest.mark.parametrize("page", ["jobs", "dead-letters"])
@pytest.mark.parametrize(
    ("query", "offer"),
    [
        ("error_type=carddeclined", "error shop.CardDeclined"),
        ("wire_name=Charge-Card", "type charge-card"),
        ("has=billing", "billing"),
        ("label=42", "tenant 42"),
        ("label=tenant", "tenant any"),
        ("tag.tenant=42%20", "tenant 42"),
    ],
)
def test_an_empty_result_offers_what_was_meant(viewer, page, query, offer):
    make_job("dead_lettered")
    columns = {"wire_name": "charge-card", "error_type": "shop.CardDeclined"}
    make_job("dead_lettered", labels=["billing"], tags={"tenant": "42"}, **columns)
    empty = viewer.get(f"/ops/{page}/?{query}")
    assert empty.texts(".empty .pill") == [offer]
    found = empty.follow(".empty .pill")
    assert len(found.ids) == 1 if page == "jobs" else found.text("h1") == "1 dead letter"


def test_an_empty_period_is_pointed_out(viewer):
    page = viewer.get("/ops/jobs/?finished_since=2026-03-04&finished_until=2026-03-04")
    assert "A range is empty" in page.text("#no-jobs")


def test_the_sidebar_says_that_it_is_cut_and_its_search_finds_the_rest(viewer):
    ids = {n: make_job(tags={"tenant": str(n)}) for n in range(800, 1000)}
    counts = viewer.get("/ops/jobs/").follow("#sidebar a")
    assert counts.text(".facet:has(.search) .table-link") == "195 more"
    form = counts.find(".search form")
    sent = {field["name"]: field.get("value") for field in form.select("input")} | {"value": " 987"}
    found = viewer.get(form["action"] + "?" + "&".join(f"{k}={v}" for k, v in sent.items()))
    assert found.follow(".values a", "987 1").ids == [ids[987]]


def test_suggestions_count_within_the_filter(viewer):
    for queue in ("mail", "mail", "video"):
        make_job(queue=queue, tags={"tenant": "42"}, labels=["test"])
    suggest = "/ops/jobs/suggestions/?filter=queue%3Dmail"
    keys = viewer.get(f"{suggest}&dimension=key&key=te", HTMX)
    assert keys.texts("a") == ["tenant key 2", "test label 2"]
    values = viewer.get(f"{suggest}&key=tenant+&value=4", HTMX)
    assert values.follow("a", "42 2").url == "/ops/jobs/?queue=mail&tag.tenant=42"


COUNTED_LINKS = {
    "jobs/facets/": ":is(.values, h2.key) a:not([aria-current], .exclude)",
    "jobs/histogram/": ".chart a:not(.skip-link)",
    "jobs/breakdown/": "td.number a",
    "dead-letters/": "h1 a, td.total a, td .pill, .suspect .button",
    "": ".tiles a, .chart figcaption a, td.number a:not(:has(time))",
}


@pytest.mark.parametrize(
    "query",
    ["", "label=billing&finished_since=-60h", "state=dead_lettered&has=order", "not.label=billing"],
)
def test_each_count_equals_the_jobs_that_its_link_opens(transactional_db, viewer, query):
    seed_jobs(400)
    for path, selector in COUNTED_LINKS.items():
        links = viewer.get(f"/ops/{path}?{query}").soup.select(selector)
        assert len(links) >= 3
        for link in links:
            if label := link.get("aria-label"):
                shown = sum(map(int, re.findall(r"\d+", label.rpartition(": ")[2])))
            else:
                shown = int(re.findall(r"\d+", text_of(link))[-1])
            if link is links[0] or link is links[-1]:
                assert len(viewer.all_ids(link["href"])) == shown
            assert monitor.count_jobs(parsed(link["href"])) == shown, link
