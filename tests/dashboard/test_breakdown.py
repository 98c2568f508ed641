"""Every value can be reached: the full tables, the overview's breakdown and triage's pages."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.dashboard.views import breakdown, triage
from jobs.monitor import facets
from tests.monitor.support import fold, shrink_index
from tests.support.rows import make_job


def make_jobs(number, state="succeeded", **options):
    return [make_job(state, **options) for _ in range(number)]


def all_pages(page):
    yield page
    if page.soup.select_one("[rel=next]"):
        yield from all_pages(page.follow("[rel=next]"))


def names(page):
    return [name for each in all_pages(page) for name in each.texts("td.name")]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(breakdown, "PAGE_SIZE", 3)


@pytest.mark.parametrize(
    ("title", "options", "shown"),
    [
        ("tenant", lambda value: {"tags": {"tenant": value}}, "tenant {}"),
        ("Labels", lambda value: {"labels": [value]}, "{}"),
        ("Queue", lambda value: {"queue": value}, "{}"),
    ],
)
def test_a_cut_group_opens_every_value_once_within_the_filter(viewer, title, options, shown):
    values = [f"v&{number}" for number in range(8)]
    for value in values:
        make_job("succeeded", **options(value))
    make_job("dead_lettered", **options(values[7]))
    make_job(wire_name="other", **options("outside"))
    sidebar = viewer.get("/ops/jobs/facets/?wire_name=report")
    table = sidebar.follow(f'.table-link[title*="{title}"]', "3 more")
    assert table.text("#values h2") == "8 values"
    assert names(table) == [shown.format(value) for value in [values[7], *values[:7]]]
    counts = table.soup.select("td.number a")
    assert [len(viewer.get(count["href"]).ids) for count in counts] == [2, 1, 1, 1]
    assert [count.text for count in counts] == ["2", "1", "1", "1"]
    assert names(table.press("Search", search=" V&3 ")) == [shown.format("v&3")]


def test_a_tenant_with_every_job_dead_leads_by_rate_but_not_one_with_a_single_job(viewer):
    for tenant, dead, succeeded in [("busy", 22, 20), ("down", 20, 0), ("one", 1, 0), ("ok", 0, 2)]:
        make_jobs(dead, "dead_lettered", tags={"tenant": tenant})
        make_jobs(succeeded, tags={"tenant": tenant})
    overview = viewer.get("/ops/")
    assert overview.texts("#breakdown tbody tr") == [
        "tenant down 20 20 100%",
        "tenant busy 42 22 52%",
        "tenant one 1 1 (100%)",
        "tenant ok 2 0 0%",
    ]
    table = overview.follow("#all-values")
    order = {
        "rate": table,
        "rate from 1": table.press("Search", min_jobs="1"),
        "dead": table.follow("th a", "Dead letters"),
        "jobs": table.follow("th a", "Jobs"),
    }
    assert {by: " ".join(names(page)).replace("tenant ", "") for by, page in order.items()} == {
        "rate": "down busy one ok",
        "rate from 1": "down one busy ok",
        "dead": "busy down one ok",
        "jobs": "busy down ok one",
    }


def test_a_table_of_one_state_shows_no_rates_and_leads_to_them(viewer):
    make_job("dead_lettered", tags={"tenant": "a"})
    make_job("succeeded", tags={"tenant": "a"})
    table = viewer.get("/ops/jobs/breakdown/?state=dead_lettered&by=tag.tenant&sort=failure_rate")
    assert table.texts("tbody tr") == ["tenant a 1"]
    rates = table.follow("a", "Compare failure rates, in every state")
    assert rates.texts("tbody tr") == ["tenant a 2 1 (50%)"]


def test_the_filter_form_keeps_the_table(viewer):
    make_job(tags={"tenant": "a"}, labels=["test"])
    make_job(tags={"tenant": "ab"})
    table = viewer.get("/ops/jobs/breakdown/?by=tag.tenant&search=a").press("Exclude", value="test")
    assert (names(table), table.texts(".chip")) == (["tenant ab"], ["not test"])


def test_the_keys_that_the_sidebar_cuts_lead_to_their_values(viewer, monkeypatch):
    monkeypatch.setattr(facets, "MAX_SIDEBAR_KEYS", 1)
    make_job(tags={"a": "1", "b": "2", "c": "3"})
    keys = viewer.get("/ops/jobs/facets/").follow("a", "2 more keys")
    assert names(keys) == ["a", "b", "c"]
    assert names(keys.follow("td.name a", "c")) == ["c 3"]


def test_a_large_identifier_shows_its_largest_values_and_says_how_it_is_searched(
    viewer, monkeypatch
):
    shrink_index(monkeypatch)
    monkeypatch.setattr(facets, "ALWAYS_LISTED", 5)
    for order in [*(f"A-2095{number}" for number in range(12)), "Z-1", "Z-1", "Z-1"]:
        make_job(tags={"order": order})
    fold()
    sidebar = viewer.get("/ops/jobs/facets/")
    assert names(sidebar.follow(".table-link", "All values"))[0] == "order Z-1"
    search = "/ops/jobs/suggestions/?dimension=tag&key=order&value="
    assert viewer.get(search).texts(".values li")[0] == "Z-1 3"
    by_prefix = viewer.get(f"{search}20957")
    assert "No value within the filter starts with this" in by_prefix.text("main")
    assert names(by_prefix.follow(".all-values")) == ["order A-20957"]


@pytest.mark.parametrize(
    "query", ["by=state", "by=tag.", "sort=x", "page=0", "min_jobs=-1", "search=%00", "offset=5"]
)
def test_a_faulty_table_is_refused(viewer, query):
    assert viewer.get(f"/ops/jobs/breakdown/?{query}").status == 400


def test_a_page_past_the_end_leads_to_the_last(viewer):
    make_job(labels="abcd")
    beyond = viewer.get("/ops/jobs/breakdown/?by=label&page=9")
    assert "ends before this page" in beyond.text("#paging")
    assert beyond.follow("[rel=prev]").texts("td.name") == ["d"]


def test_triage_pages_through_every_group(viewer, monkeypatch):
    monkeypatch.setattr(triage, "GROUPS", 2)
    for name in "abcdee":
        make_job("dead_lettered", wire_name=name)
    pages = [*all_pages(viewer.get("/ops/dead-letters/?queue=default"))]
    names = [page.texts(".group-place") for page in pages]
    assert (names[0][0], list(map(len, names))) == ("e", [2, 2, 1])
    assert sorted(name for page in names for name in page) == list("abcde")
    assert "3 to 4 of 5" in pages[1].text("#paging")


def test_a_known_failure_that_is_growing_leads_the_overview(viewer):
    def fail(name, jobs, hours):
        ended = timezone.now() - timedelta(hours=hours)
        return make_jobs(jobs, "dead_lettered", wire_name=name, finished_at=ended)

    fail("known", 1, 100)
    fresh = fail("known", 4, 0.1)
    fail("over", 9, 23)
    for name in "abcde":
        fail(name, 1, 20)
    page = viewer.get("/ops/")
    assert page.texts("#failures .group")[:2] == ["TimeoutError known", "TimeoutError new over"]
    assert page.follow("#failures td a", "4").ids == fresh[::-1]
    assert len(page.follow("#failures footer a", "See them all").texts(".group")) == 7


@pytest.mark.parametrize(("period", "days"), [("24h", 1), ("7d", 7), ("30d", 30)])
def test_a_period_is_as_long_as_it_says(viewer, period, days):
    start = timezone.now() - timedelta(days=days)
    make_job("succeeded", tags={"tenant": "a"}, finished_at=start - timedelta(seconds=2))
    inside = make_job("succeeded", tags={"tenant": "a"}, finished_at=start + timedelta(minutes=5))
    page = viewer.get(f"/ops/?period={period}")
    assert page.texts("#breakdown tbody tr") == ["tenant a 1 0 0%"]
    assert page.follow("#outcomes figcaption a").ids == [inside]
