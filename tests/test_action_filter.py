"""``JobQuery.action_id``, through every way in."""

import json

import pytest
from django.core.management import call_command

from jobs import JobQuery, TagFacet, monitor, operations
from jobs.index import maintenance
from tests.support.rows import make_job


@pytest.fixture
def moved(db):
    """The id of a requeue that skipped one job, beside a later action; and the jobs it moved."""
    ids = [make_job("dead_lettered", tags={"tenant": "42"}) for _ in range(3)]
    operations.requeue([*ids[:2], make_job("running")])
    operations.cancel(ids[1:])
    return monitor.list_audit(action="requeue")[0].id, [ids[1], ids[0]]


@pytest.fixture
def viewer(client, make_user):
    client.force_login(make_user("ann", "view_job"))
    return client


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("indexed", [False, True])
def test_the_monitor(moved, configure, indexed):
    configure(FACET_INDEX=indexed)
    if indexed:
        maintenance.rebuild()
    query = JobQuery(action_id=moved[0])
    assert [job.id for job in monitor.list_jobs(query)] == moved[1]
    assert monitor.get_tag_facet("tenant", query) == [TagFacet("42", 2)]
    assert monitor.count_jobs(JobQuery(action_id=moved[0], state="cancelled")) == 1
    assert monitor.count_jobs(JobQuery(action_id=0)) == 0


def test_an_action_on_one_job_counts_and_a_view_of_its_data_does_not(db):
    id = make_job()
    operations.cancel([id])
    operations.record_sensitive_view(id, actor="ann")
    assert [monitor.count_jobs(JobQuery(action_id=e.id)) for e in monitor.list_audit()] == [0, 1]


def test_the_form_the_export_and_the_api(moved, viewer):
    id, jobs = moved
    applied = viewer.get(f"/ops/jobs/filter/?page=jobs&action_id={id}")
    assert applied.url == f"/ops/jobs/?action_id={id}"
    assert f'name="action_id" value="{id}"' in viewer.get(applied.url).text
    assert viewer.get("/ops/jobs/?action_id=requeue").status_code == 400
    for page in ("", "dead-letters/", "jobs/facets/", "jobs/histogram/"):
        assert viewer.get(f"/ops/{page}?action_id={id}").status_code == 200
    rows = viewer.get(f"/ops/jobs/export.csv?action_id={id}").getvalue().splitlines()
    assert [int(row.split(b",")[0]) for row in rows[1:]] == jobs
    found = viewer.get(f"/ops/api/jobs/?action_id={id}").json()["results"]
    assert [job["id"] for job in found] == jobs


def test_the_command_line_and_a_bulk_action(moved, capsys):
    id, jobs = moved
    call_command("backwave_jobs", "list", "--action-id", str(id), "--json")
    assert [job["id"] for job in json.loads(capsys.readouterr().out)["results"]] == jobs
    call_command("backwave_jobs", "cancel", "--action-id", str(id), "--yes")
    entry = monitor.list_audit()[0]
    assert (entry.query, entry.job_ids) == (JobQuery(action_id=id), [jobs[1]])
    assert f"--action-id {entry.id}" in capsys.readouterr().err


def test_the_command_line_only_asks_running_jobs_to_stop(moved, capsys):
    call_command("backwave_jobs", "cancel", "--queue", "default", "--yes")
    assert capsys.readouterr().out == "Cancelled 1 job (queue default).\nAsked 1 to stop.\n"
