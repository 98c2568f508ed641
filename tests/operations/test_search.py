from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db.models import F

from jobs import JobQuery, monitor, operations
from jobs.index import maintenance
from jobs.models import Job, StoredSearch
from jobs.monitor import scanning
from jobs.operations import searching
from jobs.testing import drain
from tests.handlers.dashboard import leaky
from tests.support.rows import dump, make_job

pytestmark = pytest.mark.django_db


def found(text, query=None, **options):
    search = operations.search(text, query, **options)
    ids = [job.id for job in monitor.list_jobs(JobQuery(search_id=search.id))]
    assert search.matches == len(ids)
    return ids[::-1]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Zoë Müller", "ZOË MÜLLER"),
        ("Zoe\u0308", "zoë"),
        ("Straße", "STRASSE"),
        ('she said "no"', '"No"'),
        ("C:\\new\\table", "c:\\new"),
        ("50%_off 😀", " %_off 😀\n"),
        ("x" * 40_000 + "needle", "needle"),
        (88213, "8821"),
        ({"order": 17}, '"order": 17'),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("keys", ["encrypted", "plain"])
def test_text_matches_as_people_see_it(configure, keys, stored, typed):
    if keys == "plain":
        configure(ENCRYPTION_KEYS=[])
    make_job("succeeded", kwargs={"a": "other"}, output="other")
    ids = [make_job(kwargs={"a": stored}), make_job("succeeded", output=[stored])]
    assert found(typed) == ids


def test_what_only_the_stored_form_has_does_not_match():
    make_job("dead_lettered", kwargs={"a": "one\ntwo é"}, error="It broke.")
    assert [
        text for text in ("kwargs", "ntwo", "u00e9", "null", "fernet", "frames") if found(text)
    ] == []


def test_each_part_is_searched_only_if_asked_for(configure):
    configure(CAPTURE_LOGS="all")
    done, dead = leaky.enqueue("marker"), leaky.enqueue("marker", fail=True)
    drain()
    operations.requeue_edited(dead, args=["edited"], kwargs={})
    expected = {"error": [dead], "log": [done, dead], "payload": [done, dead], "output": [done]}
    assert {part: found("marker", within=[part]) for part in expected} == expected
    assert found("marker", JobQuery(state="succeeded")) == [done]


@pytest.mark.parametrize("indexed", [False, True])
def test_a_result_is_an_ordinary_filter(indexed):
    ids = [make_job("dead_lettered", error="502", tags={"tenant": t}) for t in "aab"]
    make_job("dead_lettered", error="503", tags={"tenant": "a"})
    if indexed:
        maintenance.catch_up()
    query = JobQuery(search_id=operations.search("502").id)
    assert [(f.value, f.count) for f in monitor.get_tag_facet("tenant", query)] == [
        ("a", 2),
        ("b", 1),
    ]
    assert [failure.dead_letters for failure in monitor.list_failures(query)] == [3]
    assert found("Traceback", query) == ids
    with pytest.raises(operations.ActionRefused, match="search"):
        operations.save_view("mine", f"search_id={query.search_id}")
    with pytest.raises(operations.ActionRefused, match="search"):
        operations.save_alert("mine", filter=f"search_id={query.search_id}", measure="dead_letters")
    assert operations.requeue(query).moved == 3


def test_a_search_in_steps_is_no_filter_until_it_has_seen_every_job(monkeypatch, configure):
    monkeypatch.setattr(scanning, "PAGE", 2)
    monkeypatch.setattr(scanning, "IDS_AT_ONCE", 3)
    for _ in range(7):
        make_job(kwargs={"a": "marker"})
    make_job(_payload="fernet:damaged")
    id = searching.start_search("marker", None, within=["payload"], actor="ann")
    assert searching.advance_search(id, 0).scanned == 2
    assert monitor.count_jobs(JobQuery(search_id=id)) == 0
    assert "marker" not in dump()
    old = "dGVzdHMtb25seS10ZXN0cy1vbmx5LXRlc3RzLW9ubHk="
    configure(ENCRYPTION_KEYS=[new := "b" * 43 + "=", old])
    Job.objects.filter(_payload="fernet:damaged").update(_payload="plain:{")
    call_command("backwave_rekey", verbosity=0)
    configure(ENCRYPTION_KEYS=[new])
    while not (search := searching.advance_search(id, 0)).is_done:
        pass
    assert (search.scanned, search.matches, search.unreadable) == (8, 7, 1)
    assert StoredSearch.objects.values_list("_text", flat=True).get() is None


def test_it_is_audited_without_its_text_and_lasts_a_day(configure):
    configure(ENCRYPTION_KEYS=[])
    make_job(kwargs={"a": "the marker"})
    search = operations.search("MARKER", JobQuery(queue="default"), actor="ann")
    [entry] = monitor.list_audit()
    assert (entry.action, entry.actor, entry.query.queue) == ("search", "ann", "default")
    assert "MARKER" not in dump()
    StoredSearch.objects.update(created_at=F("created_at") - timedelta(days=1))
    assert monitor.count_jobs(JobQuery(search_id=search.id)) == 0
    searching.delete_old_searches()
    assert not StoredSearch.objects.exists()


@pytest.mark.parametrize(
    ("text", "within"), [(" ", ["log"]), ("a" * 1001, ["log"]), ("a", ["tags"])]
)
def test_bad_input_is_refused(text, within):
    with pytest.raises(operations.ActionRefused, match=r"characters|within takes"):
        operations.search(text, within=within)
