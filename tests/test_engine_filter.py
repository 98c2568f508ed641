"""A field that is declared only in ``fields.py`` and ``JobQuery`` works through every way in."""

import json

import pytest
from django.core.management import call_command

from jobs import JobQuery, JobTag, TagFacet, monitor, operations
from tests.support.rows import make_job

CELERY = JobQuery(engine="celery")


@pytest.fixture
def celery_job(db):
    make_job("dead_lettered")
    make_job("dead_lettered")
    return make_job("dead_lettered", engine="celery")


@pytest.fixture
def viewer(client, make_user):
    client.force_login(make_user("ann", "view_job"))
    return client


def engine_groups(query=None):
    return [g.values for g in monitor.get_sidebar(query).groups if g.dimension == "engine"]


def test_the_monitor(celery_job):
    assert [job.id for job in monitor.list_jobs(CELERY)] == [celery_job]
    assert engine_groups() == [[TagFacet("backwave", 2), TagFacet("celery", 1)]]
    assert engine_groups(CELERY) == [[TagFacet("celery", 1)]]
    with pytest.raises(ValueError, match="engine is one of backwave, celery, not 'rq'"):
        JobQuery(engine="rq")


def test_a_single_engine_has_no_group_in_the_sidebar(db):
    make_job()
    assert engine_groups() == []


def test_suspects_compare_within_the_engine(db):
    for _ in range(20):
        make_job("dead_lettered", engine="celery", labels=["legacy", "eu"])
        make_job("succeeded", engine="celery", labels=["legacy"])
        make_job("succeeded")
        make_job("succeeded")
    assert [suspect.tag for suspect in monitor.get_suspects(CELERY)] == [JobTag.label("eu")]


def test_the_pages_and_the_export(celery_job, viewer):
    applied = viewer.get("/ops/jobs/filter/?page=jobs&engine=Celery", follow=True)
    assert b'<option value="celery" selected>' in applied.content
    assert b'<select name="engine">' in viewer.get("/ops/dead-letters/").content
    assert b'href="/ops/jobs/?engine=celery"' in viewer.get("/ops/jobs/facets/").content
    assert viewer.get("/ops/jobs/?engine=rq").status_code == 400
    rows = viewer.get("/ops/jobs/export.csv?engine=celery").getvalue().splitlines()
    assert [int(row.split(b",")[0]) for row in rows[1:]] == [celery_job]


def test_the_api(celery_job, viewer):
    found = viewer.get("/ops/api/jobs/?engine=celery").json()["results"]
    assert [job["id"] for job in found] == [celery_job]
    parameters = viewer.get("/ops/api/schema/").json()["paths"]["/jobs/"]["get"]["parameters"]
    [engine] = [parameter for parameter in parameters if parameter["name"] == "engine"]
    assert engine["schema"]["enum"] == ["backwave", "celery"]


def test_the_command_line(celery_job, capsys):
    call_command("backwave_jobs", "facet", "--field", "engine", "--engine", "celery", "--json")
    assert json.loads(capsys.readouterr().out)["results"] == [{"value": "celery", "count": 1}]


def test_a_bulk_action_and_its_audit_entry(celery_job):
    ours = JobQuery(engine="backwave")
    assert operations.requeue(ours, actor="ann").moved == 2
    assert [job.id for job in monitor.list_jobs(JobQuery(state="dead_lettered"))] == [celery_job]
    assert monitor.list_audit()[0].query == ours
