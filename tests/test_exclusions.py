"""``JobQuery.excluded_tags`` and the ``not.`` parameters, through every way in."""

import csv
import json
from io import StringIO

import pytest
from django.core.management import call_command

from jobs import JobQuery, JobState, JobTag, JobTagPredicate, monitor, operations
from jobs.models import Audit, Bulk
from jobs.models.operations import dump_query
from jobs.monitor.selection.querysets import matching
from jobs.operations.redaction import TagsToErase, redact_tags
from tests.dashboard.pages import OPERATOR, Reader
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

TEST = JobTagPredicate.has_label("test")
ORDER = JobTagPredicate.has_key("order")
NOISY = JobTagPredicate.has_key_value("tenant", "ann@example.com")
QUERY = JobQuery(excluded_tags=[TEST, ORDER, NOISY])
PARAMETERS = "not.label=test&not.has=order&not.tag.tenant=ann%40example.com"


@pytest.fixture
def kept():
    """The ids of two dead letters that pass ``QUERY``, beside three that do not."""
    make_job("dead_lettered", labels=["test"])
    make_job("dead_lettered", tags={"order": "A-1"})
    make_job("dead_lettered", tags=[("tenant", "ann@example.com"), ("tenant", "7")])
    return [make_job("dead_lettered"), make_job("dead_lettered", tags={"tenant": "7"})][::-1]


@pytest.fixture
def reader(client, make_user):
    client.force_login(make_user("ann", *OPERATOR))
    return Reader(client)


def test_exclusions_count_towards_the_limit():
    labels = [JobTagPredicate.has_label(str(number)) for number in range(21)]
    assert len(JobQuery(tag_predicates=labels[:10], excluded_tags=labels[10:20]).predicates) == 20
    with pytest.raises(ValueError, match="at most 20 tag predicates, not 21"):
        JobQuery(tag_predicates=labels[:10], excluded_tags=labels[10:])
    with pytest.raises(TypeError, match="excluded_tags"):
        JobQuery(excluded_tags=["test"])


def test_pages_the_export_and_the_api(kept, reader):
    page = reader.get(f"/ops/jobs/?{PARAMETERS}")
    assert page.ids == kept
    assert page.texts(".chip") == ["not test", "not order any", "not tenant ann@example.com"]
    assert len(page.follow(".chip", "not test").ids) == 3
    export = reader.client.get(page.find("a", "Export")["href"]).getvalue().decode("utf-8-sig")
    assert [int(row["id"]) for row in csv.DictReader(StringIO(export))] == kept
    api = reader.client.get(f"/ops/api/jobs/?{PARAMETERS}").json()
    assert [job["id"] for job in api["results"]] == kept


def test_the_form_and_the_sidebar_exclude_in_place_of_an_inclusion(kept, reader):
    typed = reader.get("/ops/jobs/?tag.tenant=7").press("Exclude", key=" tenant", value="7")
    assert typed.url == "/ops/jobs/?not.tag.tenant=7"
    assert typed.press("Add", key="tenant", value="7").url == "/ops/jobs/?tag.tenant=7"
    sidebar = reader.get("/ops/jobs/facets/?queue=default")
    assert {link["href"].partition("&")[2] for link in sidebar.soup.select(".exclude")} == {
        *PARAMETERS.split("&"),
        "not.tag.order=A-1",
        "not.has=tenant",
        "not.tag.tenant=7",
    }


def test_the_command_line(kept):
    options = ["--not-label", "test", "--not-has", "order", "--not-tag", "tenant", NOISY.value]
    for given in (options, ["--filter", PARAMETERS]):
        call_command("backwave_jobs", "list", "--json", *given, stdout=(output := StringIO()))
        assert [job["id"] for job in json.loads(output.getvalue())["results"]] == kept
    call_command("backwave_jobs", "list", "--not-label", "Test", stdout=output, stderr=output)
    assert "excludes nothing: no job has it. Did you mean --not-label test?" in output.getvalue()


def test_a_bulk_action_obeys_and_stores_them_and_redaction_erases_them(kept):
    assert operations.requeue(QUERY, actor="ann", reason="All but ann@example.com").moved == 2
    assert [job.id for job in monitor.list_jobs(JobQuery(state=JobState.SCHEDULED))] == kept
    assert monitor.list_audit()[0].query == QUERY
    redact_tags(TagsToErase("tenant", NOISY.value), actor="ann")
    assert "ann@" not in repr([*Audit.objects.values(), *Bulk.objects.values()])
    erased = JobTagPredicate.has_key_value("tenant", "[redacted]")
    assert monitor.list_audit(action="requeue")[0].query.excluded_tags == (TEST, ORDER, erased)


def test_a_query_without_exclusions_is_stored_as_the_first_release_reads_it():
    assert dump_query(JobQuery(tag_predicates=[TEST])) == {"tag_predicates": [[None, "test"]]}


def test_suspects_compare_with_jobs_that_pass_the_exclusions_too():
    for _ in range(15):
        make_job("dead_lettered", tags={"region": "eu"})
        make_job("succeeded", tags={"region": "us"})
        make_job("succeeded", tags={"region": "eu"}, labels=["test"])
    (suspect,) = monitor.get_suspects(JobQuery(excluded_tags=[TEST]))
    assert (suspect.tag, suspect.baseline) == (JobTag("region", "eu"), 0)


@pytest.mark.sqlite
def test_an_excluded_key_is_looked_up_by_job():
    assert "(job_id=?)" in matching(JobQuery(excluded_tags=[ORDER])).explain()
