"""A filter that finds nothing, or excludes nothing, offers the one that was meant."""

import pytest

from tests.support.rows import make_job


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"key": "order", "value": "20950"}, "tag.order=A-20950"),
        ({"key": "A-20950"}, "tag.order=A-20950"),
        ({"key": "a-20950"}, "tag.order=A-20950"),
        ({"value": "20950"}, "tag.order=A-20950"),
        ({"key": "42", "value": "tenant"}, "tag.tenant=42"),
        ({"key": "tennant", "value": "42"}, "tag.tenant=42"),
        ({"key": "tenant=42"}, "tag.tenant=42"),
        ({"value": "Tenant: 42"}, "tag.tenant=42"),
        ({"value": "tenant 42"}, "tag.tenant=42"),
        ({"key": "tag.tenant=42"}, "tag.tenant=42"),
        ({"key": "tenant != 42"}, "not.tag.tenant=42"),
        ({"value": "bill"}, "label=billing"),
    ],
    ids=str,
)
def test_typed_text_is_never_split_but_the_likely_filter_is_offered(viewer, typed, meant):
    make_job(tags={"order": "A-20950", "tenant": "42"}, labels=["billing"], fair_key="42")
    empty = viewer.get("/ops/jobs/").press("Add", **typed)
    assert empty.ids == []
    assert empty.follow(".empty .pill").url == f"/ops/jobs/?{meant}"


def test_not_equal_in_a_url_offers_the_exclusion(viewer):
    make_job(tags={"tenant": "42"})
    other = make_job(tags={"tenant": "7"})
    assert viewer.get("/ops/jobs/?tag.tenant!=42").follow(".empty .pill").ids == [other]


@pytest.mark.parametrize("path", ["", "jobs/", "dead-letters/", "jobs/breakdown/"])
def test_an_exclusion_that_no_job_meets_is_pointed_out(viewer, path):
    make_job("dead_lettered", tags={"tenant": "acme"})
    page = viewer.get(f"/ops/{path}?not.tag.tenant=Acme")
    assert "not tenant Acme excludes nothing" in page.text("#exclusion-hints")
    fixed = page.follow("#exclusion-hints a")
    assert fixed.url == f"/ops/{path}?not.tag.tenant=acme"
    assert fixed.texts("#exclusion-hints") == []


def test_a_list_that_exclusions_empty_says_so(viewer):
    id = make_job(labels=["a", "b"])
    assert viewer.get("/ops/jobs/?label=a&not.label=b").follow(".empty a", "1 job").ids == [id]


@pytest.mark.parametrize(
    ("asked", "is_said"), [("has=x", True), ("tag.k=x", False), ("queue=x", False)]
)
def test_the_two_inputs_are_explained_only_where_one_was_left_empty(viewer, asked, is_said):
    make_job()
    assert ("separate inputs" in viewer.get(f"/ops/jobs/?{asked}").text(".empty")) == is_said
