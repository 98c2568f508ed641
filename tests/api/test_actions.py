import json

import pytest

from jobs import JobQuery, monitor
from tests.support.rows import make_job

JOBS = "/ops/api/jobs/"


def post(client, url, body=""):
    text = body if isinstance(body, str) else json.dumps(body)
    return client.generic("POST", JOBS + url, text, content_type="application/json")


def dead():
    return [job.id for job in monitor.list_jobs(JobQuery(state="dead_lettered"))]


@pytest.mark.parametrize(("action", "state"), [("requeue", "scheduled"), ("cancel", "cancelled")])
def test_an_action_on_one_job_is_audited_and_harmless_twice(operator, action, state):
    id = make_job("dead_lettered")
    first = post(operator, f"{id}/{action}/", {"reason": "Fixed."}).json()
    second = post(operator, f"{id}/{action}/").json()
    assert first == {"moved": 1, "skipped": 0, "problems": {}}
    assert (second["moved"], second["skipped"], len(second["problems"])) == (0, 1, 1)
    assert monitor.get_job(id).state == state
    [entry] = monitor.list_audit()
    assert (entry.action, entry.reason) == (action, "Fixed.")
    assert entry.actor.startswith("ann")


@pytest.mark.parametrize("action", ["requeue", "cancel"])
@pytest.mark.smoke
def test_a_filter_moves_exactly_its_jobs_whatever_the_page(operator, action):
    for _ in range(3):
        make_job("dead_lettered", tags={"tenant": "42"})
    other = make_job("dead_lettered", tags={"tenant": "7"})
    assert post(operator, f"{action}/?tag.tenant=42&before=1").json()["moved"] == 3
    assert dead() == [other]


def test_ids_and_everything(operator):
    first, second, third = (make_job("dead_lettered") for _ in range(3))
    assert post(operator, "requeue/", {"ids": []}).json()["moved"] == 0
    result = post(operator, "requeue/", {"ids": [first, second, third + 1]}).json()
    assert (result["moved"], result["skipped"], dead()) == (2, 1, [third])
    assert post(operator, "requeue/", {"everything": True}).json()["moved"] == 1


@pytest.mark.parametrize(
    ("query", "body", "named"),
    [
        ("", "", "everything"),
        ("?before=99999", {}, "everything"),
        ("?tenant=42", {"everything": True}, "tag.tenant=42"),
        ("?state=dead_lettered", {"queue": "mail"}, "queue"),
        ("?state=dead_lettered", {"ids": None}, "ids"),
        ("?state=dead_lettered", {"ids": [1]}, "either"),
        ("", {"ids": [], "everything": True}, "either"),
        ("", {"ids": ["one"]}, "ids"),
        ("", {"ids": [1] * 10_001}, "10000"),
        ("", {"everything": True, "reason": "\0"}, "reason"),
        ("", {"everything": True, "reason": "\ud800"}, "reason"),
        ("", [1], "JSON object"),
        ("", "null", "JSON object"),
        ("", "{", "JSON"),
        pytest.param("", "[" * 200_000, "nested", id="deep"),
    ],
)
def test_a_malformed_request_moves_nothing(operator, query, body, named):
    id = make_job("dead_lettered")
    reply = post(operator, f"requeue/{query}", body)
    assert reply.status_code == 400
    assert named in reply.json()["detail"]
    assert dead() == [id]


@pytest.mark.parametrize("route", ["{id}/{action}/", "{action}/?state=dead_lettered"])
@pytest.mark.parametrize(("action", "other"), [("requeue", "cancel"), ("cancel", "requeue")])
def test_an_action_refuses_get_and_needs_its_own_permission(api_client, route, action, other):
    id = make_job("dead_lettered")
    url = route.format(id=id, action=action)
    assert api_client("view_job", f"{action}_job").get(JOBS + url).status_code == 405
    assert post(api_client(f"{action}_job"), url).status_code == 403
    reply = post(api_client("view_job", f"{other}_job"), url)
    assert reply.status_code == 403
    assert f"backwave.{action}_job" in reply.json()["detail"]
    assert dead() == [id]


def test_an_action_on_a_missing_job_is_a_404(operator):
    assert post(operator, "12345/requeue/").status_code == 404


def test_a_route_works_without_its_final_slash_and_any_other_is_a_json_404(api_client):
    client, id = api_client("view_job", "requeue_job"), make_job("dead_lettered")
    reply = client.post(f"/ops/api/jobs/{id}/requeue", {}, content_type="application/json")
    assert reply.json()["moved"] == 1
    for path in ("/ops/api/", "/ops/api/job"):
        reply = client.get(path)
        assert (reply.status_code, "no such route" in reply.json()["detail"]) == (404, True)
