from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobQuery, JobState, monitor, operations
from jobs.dashboard.views import bulk_action
from jobs.models import Job
from jobs.operations import moving
from jobs.testing import drain
from tests.dashboard.pages import HTMX, OPERATOR
from tests.support.rows import make_job

DEAD = JobQuery(state=JobState.DEAD_LETTERED)


def dead(tenant="42", **options):
    return make_job("dead_lettered", tags={"tenant": tenant}, **options)


def later():
    return make_job(due_at=timezone.now() + timedelta(days=1), tags={"tenant": "42"})


def world():
    jobs = [(j.id, j.state, j.due_at) for j in monitor.list_jobs()]
    return jobs, [q.paused_at for q in monitor.list_queues()], monitor.list_audit()


def one_job(name, make):
    return lambda: f"/ops/jobs/{make()}/{name}/"


def bulk(name, make, step):
    def url():
        prepared = operations.prepare_action(name, [make(), make()], actor="someone")
        if step == "advance":
            operations.confirm_action(prepared.id, actor="someone")
        return f"/ops/actions/{prepared.id}/{step}/"

    return url


def queue(name):
    def url():
        make_job()
        if name == "resume":
            operations.pause_queue("default")
        return f"/ops/queues/{name}/?queue=default"

    return url


MOVES = [("requeue", dead, "requeue_job"), ("cancel", dead, "cancel_job")]
MOVES += [("run_now", later, "requeue_job")]
CHANGES = {name: (one_job(name, make), permission) for name, make, permission in MOVES}
CHANGES |= {
    f"{step}-{name}": (bulk(name, make, step), permission)
    for name, make, permission in MOVES
    for step in ("confirm", "advance")
}
CHANGES |= {name: (queue(name), "pause_queue") for name in ("pause", "resume")}
PREPARATIONS = {
    f"{scope}-{name}": (lambda s=scope, n=name: f"/ops/jobs/{s}/{n}/?has=tenant", permission)
    for name, _, permission in MOVES
    for scope in ("matching", "ticked")
}
ACTIONS = CHANGES | PREPARATIONS


@pytest.mark.parametrize("name", CHANGES)
def test_an_action_works_and_is_harmless_twice(sign_in, name):
    make_url, permission = CHANGES[name]
    reader, url = sign_in("ann", "view_job", permission), make_url()
    before = world()
    assert reader.post(url).status == 200
    once = world()
    assert once[:2] != before[:2]
    assert once[2] != before[2]
    assert reader.post(url).status == 200
    assert world() == once


@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_refuses_get_a_missing_token_and_a_missing_permission(sign_in, settings, name):
    # The views must protect themselves, also in a host without the middleware.
    settings.MIDDLEWARE = [entry for entry in settings.MIDDLEWARE if "csrf" not in entry]
    make_url, permission = ACTIONS[name]
    url, strict = make_url(), sign_in("ann", *OPERATOR, csrf=True)
    lacking = sign_in("bob", *(other for other in OPERATOR if other != permission))
    before = world()
    assert strict.get(url).status == 405
    assert "CSRF" in strict.post(url).text()
    refused = lacking.post(url)
    assert refused.status == 403
    assert f"backwave.{permission}" in refused.text()
    assert world() == before


def test_a_viewer_is_offered_no_action(viewer):
    id = dead()
    for path in ("jobs/?has=tenant", f"jobs/{id}/", "dead-letters/", "queues/"):
        assert not viewer.get(f"/ops/{path}").soup.select("[formaction], .row input")


@pytest.mark.smoke
def test_requeue_all_moves_exactly_what_was_confirmed(operator):
    ours, others = [dead() for _ in range(3)], [dead("7") for _ in range(4)]
    listed = operator.get("/ops/jobs/?state=dead_lettered&tag.tenant=42")
    assert operator.get("/ops/jobs/facets/?state=dead_lettered&tag.tenant=42", HTMX).texts(
        "#matching-actions button"
    ) == ["Requeue all 3", "Cancel all 3"]
    question = listed.press("Requeue all matching")
    assert question.text("h1") == "Requeue 3 jobs?"
    assert question.texts("#bulk .chip") == ["dead-lettered", "tenant 42"]
    fourth = dead()
    done = question.press("Requeue 3 jobs", reason=" gateway fixed ")
    assert (done.url, done.ids) == (listed.url, [fourth])
    assert "Requeued 3 jobs." in done.text(".notices")
    assert {job.id for job in monitor.list_jobs(DEAD)} == {*others, fourth}
    log = operator.get("/ops/audit/").text("tbody")
    assert "operator requeued 3 dead-lettered tenant 42 gateway fixed" in log
    assert "operator requeued it among 3 jobs" in operator.get(f"/ops/jobs/{ours[0]}/").text()


@pytest.mark.parametrize("query", ["tenant=42", "tag.tenant=", "", "before=99"])
def test_a_malformed_or_empty_filter_moves_nothing(operator, query):
    dead()
    assert operator.post(f"/ops/jobs/matching/requeue/?{query}").status == 400
    assert monitor.count_jobs(DEAD) == 1


def test_selected_jobs_move_unless_they_changed(operator):
    first, second, changed, unselected = (dead() for _ in range(4))
    listed = operator.get("/ops/jobs/")
    values = [listed.find(f"#job-{id} input")["value"] for id in (first, second, changed)]
    question = listed.press("Requeue", "#selected-actions button", job=values)
    Job.objects.filter(id=changed).update(attempts=2)
    done = question.press("Requeue 3 jobs", spread="5")
    assert "Requeued 2 jobs. Skipped 1: The job has changed" in done.text(".notices")
    assert {job.id for job in monitor.list_jobs(DEAD)} == {changed, unselected}
    assert monitor.get_job(second).due_at - monitor.get_job(first).due_at > timedelta(minutes=1)
    assert "Tick some jobs" in listed.press("Requeue", "#selected-actions button").text(".notices")


def test_requeueing_a_row_returns_to_the_same_list_one_row_fewer(operator):
    kept, moved = dead(), dead(wire_name="dashboard-leaky", kwargs={"token": "", "fail": True})
    listed = operator.get("/ops/jobs/?state=dead_lettered&tag.tenant=42")
    after = listed.press("Requeue", f"#job-{moved} button")
    assert (after.url, after.ids) == (listed.url, [kept])
    drain()
    again = listed.press("Requeue", f"#job-{moved} button")
    assert "left as it is" in again.text(".notices")
    assert (monitor.get_job(moved).state, monitor.get_job(moved).attempts) == ("dead_lettered", 2)


def test_a_corrupt_payload_does_not_hold_back_the_others(operator):
    runnable = {"wire_name": "dashboard-leaky", "kwargs": {"token": "t"}}
    dead(**runnable, _payload="fernet:corrupt")
    good = {dead(**runnable) for _ in range(4)}
    operator.get("/ops/dead-letters/").press("Requeue all 5").press("Requeue 5 jobs")
    drain()
    assert {job.id for job in monitor.list_jobs(JobQuery(state="succeeded"))} == good


def test_a_long_action_shows_progress_and_survives_a_closed_tab(operator, viewer, monkeypatch):
    monkeypatch.setattr(moving, "SIZE", 2)
    monkeypatch.setattr(bulk_action, "WORK_SECONDS", 0)
    for _ in range(7):
        dead()
    progress = operator.get("/ops/dead-letters/").press("Requeue all 7").press("Requeue 7 jobs")
    assert progress.find("progress")["value"] == "2"
    assert progress.press("Continue").find("progress")["value"] == "4"
    assert "Requeue of 7 jobs is under way: 4 moved" in viewer.get("/ops/").text("#banners")
    operations.advance_pending(60)
    assert "Requeued 7 jobs." in viewer.get(progress.url).text("#bulk")


def test_cancelling_a_running_job_asks_it_to_stop(operator):
    id = make_job("running")
    page = operator.get(f"/ops/jobs/{id}/").press("Cancel job")
    assert f"Asked job #{id} to stop." in page.text(".notices")
    assert monitor.get_job(id).cancel_requested


@pytest.mark.parametrize(
    "target", ["https://example.com/", "//example.com/", "javascript:x", "/\n"]
)
def test_the_way_back_stays_on_this_site(operator, target):
    id = dead()
    response = operator.client.post(f"/ops/jobs/{id}/requeue/", {"next": target})
    assert response.url == f"/ops/jobs/{id}/"
