"""An incident, from the first question to the requeue, through the API alone."""

from jobs import monitor
from jobs.testing import drain
from tests.dashboard.pages import ADMIN, DEVELOPER
from tests.handlers.batches import make_batch
from tests.support.rows import make_job

API = "/ops/api/"


def post(client, path, **body):
    return client.post(API + path, body, "application/json")


def test_from_failures_to_a_requeue_of_one_message(api_client):
    client = api_client(*DEVELOPER)
    for n in range(12):
        make_job("dead_lettered", tags={"region": "eu"}, error="declined" if n % 3 else "timed out")
        make_job("succeeded", tags={"region": "us"})
    [failure] = client.get(f"{API}failures/").json()["results"]
    scope = f"?fingerprint={failure['fingerprint']}"
    assert client.get(f"{API}suspects/{scope}").json()["results"][0]["tag"]["value"] == "eu"
    groups = client.get(f"{API}messages/{scope}&selectable=true").json()["results"]
    assert [(group["text"], group["jobs"]) for group in groups] == [
        ("declined", 8),
        ("timed out", 4),
    ]
    assert post(client, f"jobs/requeue/?search_id={groups[1]['search_id']}").json()["moved"] == 4
    assert post(client, f"searches/{scope}", text="DECL").json()["matches"] == 8
    assert post(client, "searches/", text="x", within=["payload"]).status_code == 403
    assert post(client, f"failures/{failure['fingerprint']}/status/", status="resolved").json()
    states = client.get(f"{API}facets/?field=state").json()["results"]
    assert {each["value"]: each["count"] for each in states}["scheduled"] == 4
    page = client.get(f"{API}audit/?limit=2").json()
    entries = page["results"] + client.get(page["next"]).json()["results"]
    assert [e["action"] for e in entries] == ["resolve_failure", "search", "requeue", "view_errors"]
    assert entries[1]["query"] == scope[1:]


def test_batches_queues_workers_and_edits(api_client):
    client = api_client(*ADMIN)
    id = make_batch("run", [{"name": "a", "dies": 9}], on_success={"name": "b"}).enqueue()
    drain()
    [batch] = client.get(f"{API}batches/?failed=true").json()["results"]
    assert (batch["id"], batch["counts"]) == (id, {"dead_lettered": 1})
    assert post(client, f"jobs/{monitor.list_jobs()[0].id}/edit/", args=["a"], kwargs={}).json()
    drain()
    assert client.get(f"{API}batches/{id}/").json()["state"] == "succeeded"
    assert post(client, "pauses/", field="queue", value="default", paused=True).json()["changed"]
    assert client.get(f"{API}queues/").json()["results"][0]["paused_at"].endswith("Z")
    assert client.get(f"{API}workers/").json() == {"results": []}


def test_each_read_of_sensitive_or_audited_data_needs_its_permission(operator):
    for path in ("messages/", "searches/1/", "audit/", "alerts/messages/"):
        assert operator.get(API + path).status_code == 403
