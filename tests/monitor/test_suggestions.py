"""What is offered to someone who types, with the index and without."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs import JobQuery, JobTagPredicate, TagFacet, monitor
from jobs.models import Tag
from tests.monitor.support import fold
from tests.support.rows import make_job

pytestmark = pytest.mark.usefixtures("either_way")


def values(*arguments, **options):
    return [facet.value for facet in monitor.suggest_values(*arguments, **options)]


def test_keys_are_found_anywhere_in_any_case_with_counts_in_the_query():
    make_job(queue="mail", tags={"tenant": "1", "Tenant-plan": "x", "région": "eu"}, labels=["ten"])
    make_job(tags={"Tenant-plan": "x", "old-tenant": "2"})
    assert monitor.suggest_keys("tenant") == [
        TagFacet("tenant", 1),
        TagFacet("Tenant-plan", 2),
        TagFacet("old-tenant", 1),
    ]
    assert monitor.suggest_keys("RÉG") == [TagFacet("région", 1)]
    assert monitor.suggest_keys("plan", JobQuery(queue="mail")) == [TagFacet("Tenant-plan", 1)]


def test_an_equal_value_leads_then_those_that_start_with_the_text():
    for label in ["de-eu"] * 4 + ["eu-west"] * 3 + ["EU"] * 2 + ["eu"]:
        make_job(labels=[label])
    assert values("", "eu") == ["eu", "EU", "eu-west", "de-eu"]
    assert values("", "", limit=2) == ["de-eu", "eu-west"]


@pytest.mark.parametrize("text", ["%", "_", "a\0", "\ud800", "a" * 501])
def test_wildcards_and_text_that_no_tag_can_hold_find_nothing(text):
    make_job(tags={"tenant": "a"})
    assert monitor.suggest_values("tenant", text) == monitor.suggest_keys(text) == []


def test_an_identifier_is_searched_by_prefix_in_any_case():
    last = chr(0x10FFFF)
    orders = [
        "É-1",
        "é-10",
        "É-11",
        "É-11",
        "É-12",
        "É-2",
        "X-É-1",
        "Straße",
        last,
        f"\ud7ff{last}",
    ]
    for number, order in enumerate([*orders, *"0123456"]):
        make_job(queue="mail" if number % 2 else "video", tags={"order": order})
    fold()
    assert monitor.suggest_values("order", "é-1") == [
        TagFacet("É-1", 1),
        TagFacet("É-11", 2),
        TagFacet("É-12", 1),
        TagFacet("é-10", 1),
    ]
    assert values("order", "é", JobQuery(queue="mail")) == ["É-11", "É-2", "é-10"]
    one_job = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("order", "É-2")])
    assert values("order", "é", one_job) == ["É-2"]
    assert values("order", "", limit=2) == ["0", "1"]
    assert values("order", "STRASS") == ["Straße"]
    assert values("order", last) == [last]
    assert values("order", "\ud7ff") == [f"\ud7ff{last}"]
    assert values("order", "é", JobQuery(queue="none")) == []


def test_case_variants_of_a_label_a_keyed_tag_and_a_key():
    make_job(labels=["Café", "Cafe", "Cafés"], tags={"Région": "EU", "régions": "eu"})
    make_job(tags={"région": "Eu", "RÉGION": "us"})

    def variants(key, value):
        return [(p.key, p.value) for p in monitor.find_case_variants(JobTagPredicate(key, value))]

    assert variants(None, "CAFÉ") == [(None, "Café")]
    assert variants(None, "Café") == []
    assert variants("région", "eu") == [("Région", "EU"), ("région", "Eu")]
    assert variants("région", None) == [("RÉGION", None), ("Région", None)]


words = st.text("sSßẞſkK\u212aσςΣİi1", min_size=1, max_size=3)


@given(stored=st.sets(words, max_size=20), typed=words, data=st.data())
def test_case_variants_equal_a_search_through_every_value(stored, typed, data):
    Tag.objects.all().delete()
    stored |= data.draw(st.sets(st.sampled_from([typed.upper(), typed.lower(), typed.title()])))
    make_job(labels=stored)
    found = monitor.find_case_variants(JobTagPredicate.has_label(typed))
    expected = [text for text in sorted(stored - {typed}) if text.casefold() == typed.casefold()]
    assert [predicate.value for predicate in found] == expected
