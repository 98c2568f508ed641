from datetime import UTC, datetime, timedelta

import pytest
from bs4 import BeautifulSoup
from django.http import QueryDict
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from jobs import JobQuery, JobState, JobTag, JobTagPredicate
from jobs.dashboard.components.pills import FilterPills
from jobs.dashboard.links import Link
from jobs.filters.filterset import JobFilterSet
from tests.dashboard.pages import parsed
from tests.support.examples import examples
from tests.support.rows import make_job

text = st.text(
    st.sampled_from(" =:,&+%#?/.\n\r\\\"'<") | st.characters(codec="utf-8", min_codepoint=1),
    min_size=1,
    max_size=8,
)
tags = st.builds(JobTag, st.none() | text, text)
predicates = st.builds(JobTagPredicate.has_tag, tags) | st.builds(JobTagPredicate.has_key, text)
times = st.none() | st.datetimes(timezones=st.just(UTC))
queries = st.builds(
    JobQuery,
    state=st.none() | st.sampled_from(JobState),
    queue=st.none() | text,
    error_type=st.none() | text,
    enqueued_since=times,
    finished_until=times,
    tag_predicates=st.lists(predicates, max_size=4),
    excluded_tags=st.lists(predicates, max_size=2),
)


@pytest.mark.database_independent
@examples(100)
@given(queries, tags)
def test_a_pill_toggles_exactly_its_own_predicate(query, tag):
    link = Link.of_query("jobs", query)
    after = parsed(BeautifulSoup(FilterPills(link).render([tag]), "html.parser").a["href"])
    assert set(after.tag_predicates) ^ set(query.tag_predicates) == {JobTagPredicate.has_tag(tag)}
    # Asking for a tag ends its exclusion.
    assert {*after.excluded_tags} == {*query.excluded_tags} - (
        {*after.tag_predicates} - {*query.tag_predicates}
    )
    for name in ("state", "queue", "error_type", "enqueued_since", "finished_until"):
        assert getattr(after, name) == getattr(query, name)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("tenant=42", "tag.tenant=42"),
        ("billing", "label=billing"),
        ("status=running", "state=running"),
        ("lable=billing", "label=billing"),
        ("tag=tenant:42", "tag.KEY=VALUE"),
        ("tags.tenant=42", "mean tag.tenant=42"),
        ("offset=2", "before=ID"),
        ("not.tenant=42", "not.tag.tenant=42"),
        ("tenant!=42", "not.tag.tenant=42"),
        ("label!=test", "not.label=test"),
        ("-has=order", "not.has=order"),
        ("not.state=running", "Only tags can be excluded"),
        ("not.label=", "cannot be empty"),
        ("enqueued_since=2026-03-04 09:30 PST", "no time called PST"),
        ("enqueued_since=2026-03-04 09:30 CET (../Berlin)", "not a time"),
        ("enqueued_since=2026-03-04 09:30 CET (Europe)", "not a time"),
        ("has=a&" + "&".join(f"not.label={n}" for n in range(20)), "at most 20"),
        ("enqueued_since=-6M", "unclear"),
        ("enqueued_since=25/12/26", "ambiguous"),
        ("enqueued_since=25/13/2026", "not a time"),
        ("state=failed", "dead_lettered"),
        ("state=running&state=cancelled", "no OR"),
        ("state=", "not one of"),
        ("queue=", "cannot be empty"),
        ("label=", "cannot be empty"),
        ("tag.=1", "key cannot be empty"),
        ("label=a%00", "NUL"),
        ("label=" + "x" * 501, "limit is 500"),
        ("before=x", "not a job's id"),
        ("before=" + "9" * 30, "not a job's id"),
        ("enqueued_since=yesterday", "-1h"),
        ("enqueued_since=03/04/2026", "ambiguous"),
        ("enqueued_since=-99999999w", "out of range"),
        ("&".join(f"label={n}" for n in range(21)), "at most 20"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_filter_is_refused_with_advice(viewer, query, advice):
    make_job("dead_lettered")
    for path in ("", "jobs/", "jobs/facets/", "jobs/export.csv", "dead-letters/"):
        page = viewer.get(f"/ops/{path}?{query}")
        assert (page.status, page.ids) == (400, [])
        assert advice in page.text("main")


def test_times_are_relative_or_iso_in_the_local_zone(viewer, settings):
    settings.TIME_ZONE = "Asia/Kolkata"
    old = make_job(enqueued_at=datetime(2026, 3, 4, 4, 0, tzinfo=UTC))
    new = make_job(enqueued_at=timezone.now() - timedelta(minutes=30))
    assert viewer.get("/ops/jobs/?enqueued_since=-1h").ids == [new]
    for spelling in ("2026-03-04 09:30", "2026-03-04T04:00Z", "2026-03-04T09:30:00+05:30"):
        assert viewer.get(f"/ops/jobs/?enqueued_since={spelling}").ids == [new, old]
        assert viewer.get(f"/ops/jobs/?enqueued_until={spelling}").ids == []
    assert "2026-03-04 09:30:00 IST (Asia/Kolkata)" in viewer.get(f"/ops/jobs/{old}/").html


@pytest.mark.parametrize("moment", ["0001-01-01T00:00Z", "9999-12-31T23:59Z"])
@pytest.mark.smoke
def test_the_ends_of_time_open_every_page(viewer, settings, moment):
    settings.TIME_ZONE = "Asia/Kolkata"
    make_job("dead_lettered")
    for path in ("", "jobs/", "jobs/facets/", "jobs/histogram/", "dead-letters/"):
        for name in ("finished_since", "finished_until"):
            assert viewer.get(f"/ops/{path}?{name}={moment}").status == 200


@pytest.mark.parametrize(
    ("typed", "query"),
    [
        ({"key": " tenant\u00a0", "value": "\u200b42\n"}, "&tag.tenant=42"),
        ({"value": " red,blue "}, "&label=red%2Cblue"),
        ({"key": "order"}, "&has=order"),
        ({"key": "a=b"}, "&has=a%3Db"),
        ({}, ""),
    ],
)
def test_the_form_trims_and_redirects_to_the_canonical_url(viewer, typed, query):
    page = viewer.get("/ops/jobs/?label=%20x%0A&queue=%20q&before=9").press("Add", **typed)
    assert page.url == f"/ops/jobs/?queue=+q&label=+x%0A{query}"


def test_the_form_changes_and_clears_fields_on_its_own_page(viewer):
    page = viewer.get("/ops/dead-letters/?queue=mail&finished_since=-1h")
    assert page.press("Apply", queue="", wire_name=" a ").url == (
        "/ops/dead-letters/?wire_name=a&finished_since=-1h"
    )


@pytest.mark.parametrize("typed", ["03/04/2026", "2026-10-25 02:30"])
def test_an_ambiguous_time_is_refused_and_what_was_typed_is_kept(viewer, settings, typed):
    settings.TIME_ZONE = "Europe/Berlin"
    page = viewer.get("/ops/jobs/?label=a").press("Apply", enqueued_since=typed, key="k", value="v")
    assert page.status == 400
    assert "ambiguous" in page.text("main")
    assert page.find("[name=enqueued_since]")["value"] == typed
    fixed = page.press("Apply", enqueued_since="2026-04-03")
    assert fixed.url == "/ops/jobs/?enqueued_since=2026-04-03&label=a&tag.k=v"


def test_a_job_is_found_by_its_id_as_people_write_it(viewer):
    id = make_job(id=88213)
    for typed in ("88213", " %2388213 ", "88,213"):
        assert viewer.get(f"/ops/jobs/find/?id={typed}").url == f"/ops/jobs/{id}/"
    for typed in ("88214", "abc", "", "%00", "9" * 40):
        assert viewer.get(f"/ops/jobs/find/?id={typed}").status == 404
    assert viewer.get(f"/ops/jobs/{'9' * 40}/").status == 404


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("state=Dead-Lettered", "state=dead_lettered"),
        ("enqueued_since=12/25/2020", "enqueued_since=2020-12-25"),
        ("enqueued_since=25.12.2020 09:30", "enqueued_since=2020-12-25T09:30"),
        ("enqueued_since=-90 min", "enqueued_since=-1.5h"),
    ],
)
def test_other_spellings_mean_the_same(monkeypatch, typed, clean):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    assert JobFilterSet(QueryDict(typed)).query == JobFilterSet(QueryDict(clean)).query


@pytest.mark.parametrize(
    ("zone", "day", "start"),
    [
        ("Africa/Cairo", "2026-04-24", "2026-04-23T22:00Z"),
        ("Africa/Cairo", "24/04/2026", "2026-04-23T22:00Z"),
        ("America/Havana", "2026-11-01", "2026-11-01T04:00Z"),
    ],
)
def test_a_day_whose_midnight_is_skipped_or_repeated_still_has_a_start(zone, day, start):
    with timezone.override(zone):
        query = parsed(f"?enqueued_since={day}")
    assert query.enqueued_since == datetime.fromisoformat(start)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Dubai", "America/Sao_Paulo", "CET"])
@pytest.mark.parametrize("given", ["2026-10-25T00:30Z", "2026-10-25T01:30Z", "-90m"])
def test_a_time_chip_can_be_typed_back(viewer, settings, monkeypatch, zone, given):
    settings.TIME_ZONE = zone
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    page = viewer.get(f"/ops/jobs/?enqueued_since={given}")
    typed = page.press("Apply", enqueued_since=page.text(".chip .value"))
    assert typed.url != page.url
    assert parsed(typed.url) == parsed(page.url)


def test_a_time_preset_keeps_what_was_typed_and_any_time_clears_every_period(viewer):
    page = viewer.get("/ops/jobs/?enqueued_since=-1d&finished_since=-2h&finished_until=-1h")
    assert page.press("7 d", key="tenant", value="42").url == (
        "/ops/jobs/?enqueued_since=-1d&finished_since=-7d&tag.tenant=42"
    )
    assert page.press("any time").url == "/ops/jobs/"


def test_choosing_an_active_suggestion_keeps_it(viewer):
    make_job(tags={"tenant": "42"})
    found = viewer.get("/ops/jobs/suggestions/?filter=tag.tenant%3D42&key=tenant")
    assert found.follow(".values a", "42 1").url == "/ops/jobs/?tag.tenant=42"
