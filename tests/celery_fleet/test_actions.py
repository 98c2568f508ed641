"""Requeue and cancel, on real workers."""

import re
import socket
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html import unescape
from uuid import uuid4

import pytest
from celery import chord
from cryptography.fernet import Fernet
from django.core.management import call_command
from django.urls import reverse

from jobs import JobQuery, JobTagPredicate, JobTags, monitor, operations, tagged
from jobs.codec.crypto import unseal
from jobs.integrations.celery import actions, with_tags
from jobs.models import CeleryTask
from jobs.operations import Action
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import (
    history,
    job_of,
    output_of,
    start_worker,
    tag_texts,
    wait_for_history,
)
from tests.celery_fleet.tasks import add, fragile
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

TENANT = JobTags.EMPTY.with_tag("tenant", "42")
FAILED, SUCCEEDED = ("failed", "KeyError"), ("succeeded", None)


@pytest.fixture
def operator(client, make_user):
    client.force_login(make_user("ann", "view_job", "requeue_job", "cancel_job", "pause_queue"))
    return client


def mend():
    tasks.board().set("mended", 1)


def page_of(operator, job):
    return unescape(operator.get(reverse("backwave:job", args=[job.id])).text)


def button(page, action):
    """Where the job page's button posts to, if it has one."""
    found = re.search(f'id="button-{action}"[^>]* formaction="([^"]+)"', page)
    return found and found[1]


def click(operator, job, action):
    return operator.post(button(page_of(operator, job), action), follow=True)


@pytest.mark.smoke
def test_a_requeue_clicked_in_the_dashboard(fleet, operator):
    when = datetime(2030, 1, 2, tzinfo=UTC)
    result = (fragile.s(5, when, price=Decimal("1.10"), ratio=float("nan")) | add.s(1)).apply_async(
        queue="video", priority=3, headers={"trace": "t1"}, expires=3600, tags=TENANT
    )
    first = result.parent.id
    job = job_of(first, "dead_lettered")
    mend()

    assert f"Requeued job #{job.id}." in click(operator, job, "requeue").text

    assert job_of(first, "succeeded").id == job.id
    wait_for_history(job, FAILED, FAILED, SUCCEEDED)
    assert tasks.board().get("delivery").decode() == repr(("video.hd", 3, 0))
    more = {"price": Decimal("1.10"), "ratio": float("nan")}
    assert tasks.board().get("arguments").decode() == repr((5, (when,), more, "t1"))
    old, new = monitor.list_external_ids(job.id)
    assert (old, monitor.find_job_id(new)) == (first, job.id)
    rest = job_of(result, "succeeded")
    assert (output_of(rest), tag_texts(rest)) == (6, {"math", "tenant=42"})
    assert monitor.count_jobs() == 2
    assert new in page_of(operator, job)
    for task_id in (old, new):
        found = operator.get(reverse("backwave:find"), {"id": task_id})
        assert found.url == reverse("backwave:job", args=[job.id])


def test_a_bulk_requeue_moves_only_the_matches_and_resets_their_retries(fleet):
    chosen = [fragile.apply_async([n], tags=TENANT) for n in range(3)]
    other = fragile.delay(9)
    for result in (*chosen, other):
        job_of(result, "dead_lettered")
    query = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("tenant", "42")])

    for attempts in (4, 6):
        assert operations.requeue(query).moved == 3
        for result in chosen:
            job_of(result, "dead_lettered", attempts)

    assert job_of(other, "dead_lettered").attempts == 2
    assert monitor.count_jobs() == 4


@pytest.mark.postgres
class TestOnPostgres:
    def test_a_spread_requeue_waits_for_its_time(self, fleet):
        results = [fragile.delay(n) for n in range(2)]
        ids = [job_of(result, "dead_lettered").id for result in results]
        mend()

        operations.requeue(ids, spread=timedelta(seconds=2))

        jobs = [job_of(result, "succeeded") for result in results]
        last = max(jobs, key=lambda job: job.due_at)
        assert last.due_at - min(job.due_at for job in jobs) >= timedelta(seconds=1)
        # A Celery worker's times are only about those of the database's clock.
        assert last.finished_at >= last.due_at - timedelta(milliseconds=100)

    def test_a_task_that_only_the_worker_reported_can_be_requeued(self, fleet, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(tasks.app.amqp, "send_task_message", tasks.app.amqp._create_task_sender())
            result = fragile.apply_async([5], queue="video", headers={"trace": "t2"})
            pickled = fragile.apply_async([5], serializer="pickle")
        job = job_of(result, "dead_lettered")
        refusal = operations.refusal(Action.REQUEUE, job_of(pickled, "dead_lettered"))
        mend()

        assert operations.requeue([job.id]).moved == 1

        assert job_of(result, "succeeded").queue == "video"
        assert tasks.board().get("arguments").decode() == repr((5, (), {}, "t2"))
        assert "pickled" in refusal

    def test_the_page_says_why_a_task_cannot_be_requeued(self, fleet, operator):
        member, link = tasks.fail.s(), tasks.fail.s()
        member.freeze(), link.freeze()
        chord([member, link | add.s(1)], tasks.total.s()).delay()
        refused = {
            member.id: "member of a chord",
            link.id: "member of a chord",
            tasks.fail.apply_async([{1, 2}], serializer="pickle").id: "were pickled",
            tasks.fail.delay("x" * 1_100_000).id: "past the limits",
        }

        for task_id, reason in refused.items():
            job = job_of(task_id, "dead_lettered")
            page = page_of(operator, job)
            assert reason in page
            assert (button(page, "requeue"), bool(button(page, "cancel"))) == (None, True)
            [problem] = operations.requeue([job.id]).problems
            assert reason in problem
            assert monitor.get_job(job.id) == job

    def test_the_pages_say_why_an_action_does_not_apply(self, broker, operator):
        job = job_of(add.apply_async([1, 1], countdown=3600, queue="unserved"), "scheduled")

        assert operations.run_now([job.id]).problems == {actions.NO_RUN_NOW: 1}
        page = page_of(operator, job)
        assert actions.NO_RUN_NOW in page
        assert not button(page, "run_now")
        queues = operator.get(reverse("backwave:queues")).text
        assert "its workers do not heed a pause" in queues
        assert reverse("backwave:pause") not in queues

    @pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
    def test_a_broker_that_is_down_changes_nothing(self, fleet, operator, monkeypatch, silent):
        dead = [job_of(result, "dead_lettered") for result in (fragile.delay(1), fragile.delay(2))]
        waiting = job_of(add.apply_async([1, 1], queue="unserved"), "scheduled")
        with socket.socket() as stand_in:
            stand_in.bind(("127.0.0.1", 0))
            if silent:
                stand_in.listen()
            port = stand_in.getsockname()[1]
            monkeypatch.setenv("CELERY_BROKER_WRITE_URL", f"redis://:hunter2@127.0.0.1:{port}/0")
            monkeypatch.setitem(actions._FAIL_FAST_OPTIONS, "socket_timeout", 0.2)

            requeued = operations.requeue([job.id for job in dead])
            cancelled = operations.cancel([waiting.id])
            page = click(operator, dead[0], "requeue").text

        assert (requeued.moved, requeued.problems) == (0, {actions.BROKER_DOWN: 2})
        assert cancelled.problems == {actions.BROKER_DOWN: 1}
        assert "broker cannot be reached" in page
        assert "hunter2" not in page
        for job in (*dead, waiting):
            assert monitor.get_job(job.id).state == job.state
            assert len(monitor.list_external_ids(job.id)) == 1
        assert operations.cancel([dead[0].id]).moved == 1, "dismissing needs no broker"

    def test_a_message_without_its_key_stays_a_dead_letter(self, fleet, configure):
        job = job_of(fragile.delay(1), "dead_lettered")
        configure(ENCRYPTION_KEYS=[Fernet.generate_key()])

        [problem] = operations.requeue([job.id]).problems

        assert "cannot be read" in problem
        assert monitor.get_job(job.id).state == "dead_lettered"

    def test_redacted_tags_are_not_kept_and_do_not_come_back(self, fleet):
        later = with_tags(add.s(1), JobTags.EMPTY.with_tag("email", "bob@example.com"))
        with tagged(TENANT.with_tag("email", "ann@example.com")):
            result = (fragile.s(1) | later | add.s(1)).delay()
        job = job_of(result.parent.parent, "dead_lettered")

        call_command("backwave_redact_tags", "--key", "email", "--yes")

        later_tags, message = CeleryTask.objects.values_list("later_tags", "_message").get()
        assert "example.com" not in later_tags + unseal(message)
        mend()
        operations.requeue([job.id])
        job_of(result, "succeeded")
        assert monitor.get_tag_facet("email") == []
        assert [(f.value, f.count) for f in monitor.get_tag_facet("tenant")] == [("42", 3)]

    def test_cancel_revokes_a_waiting_task_and_asks_a_running_one(self, fleet):
        name = uuid4().hex
        running = tasks.hold.delay("never")
        asked = job_of(running, "running")
        result = tasks.count.apply_async([name], queue=name)
        waiting = job_of(result, "scheduled")

        assert operations.cancel([waiting.id, asked.id]).moved == 2
        # Workers heed broadcasts in order, so they know of the revoke when they get the task.
        tasks.app.control.add_consumer(name)

        assert job_of(running, "cancelled"), "it saw current_job().cancelled"
        wait_for(lambda: not CeleryTask.objects.get(task_id=result.id).revoking, "the discard")
        assert history(job_of(result, "cancelled")) == []
        assert not tasks.board().exists(f"runs:{name}")

    def test_a_worker_that_starts_later_honours_the_cancel(self, broker, processes):
        name = uuid4().hex
        results = [tasks.count.apply_async([name], queue=name) for _ in range(2)]
        cancelled, requeued = (job_of(result, "scheduled") for result in results)
        operations.cancel([cancelled.id, requeued.id])
        operations.requeue([requeued.id])

        start_worker(processes, name)

        wait_for(lambda: not CeleryTask.objects.filter(revoking=True).exists(), "the discards")
        assert history(job_of(results[1], "succeeded")) == [SUCCEEDED]
        assert history(job_of(results[0], "cancelled")) == []
        assert tasks.board().get(f"runs:{name}") == b"1"
