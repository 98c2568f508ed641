"""Reports in every order, twice, or never. These need no broker."""

import time
from dataclasses import replace
from datetime import timedelta
from itertools import permutations
from uuid import uuid4

import pytest
from django.db import IntegrityError
from django.utils import timezone

from jobs import JobTags, Outcome, job_dead_lettered, monitor
from jobs.codec.crypto import seal
from jobs.codec.encoding import encode_output, encode_payload
from jobs.core.lifecycle import Origin
from jobs.integrations.celery.store import overdue
from jobs.integrations.celery.store.overdue import Sweeper
from jobs.integrations.celery.store.recording import write_reports
from jobs.integrations.celery.store.reports import (
    Declaration,
    Description,
    Discarded,
    Ended,
    Next,
    Published,
    Renewed,
    Started,
    TaskRef,
    TaskRun,
)
from jobs.models import CeleryTask, Job
from jobs.store import failures
from jobs.worker.announcing import announce_dead_letters
from tests.celery_fleet.fleet import history, output_of, tag_texts

pytestmark = [pytest.mark.smoke, pytest.mark.django_db(transaction=True)]

LOST = ("lost", "jobs.WorkerLost")


class Task:
    """Makes the reports of one task."""

    def __init__(self, expires=None):
        tags = JobTags.EMPTY.with_tag("tenant", "42")
        payload = encode_payload([], {})
        description = Description("report", "q", None, expires, tags, None, None, payload, None)
        self.ref = TaskRef(uuid4().hex)
        self.about = {"ref": self.ref, "describe": lambda: description}
        self.declared = self.about | {"declaration": Declaration(JobTags.of_labels(["typed"]), 4)}

    def published(self):
        return Published(**self.about)

    def started(self, retries=0, ago=0, redelivers=False):
        run = TaskRun(uuid4().hex, "w", retries, time.monotonic() - ago, redelivers)
        return Started(run=run, **self.declared)

    def succeeded(self, start):
        return self._ended(start, outcome=Outcome.SUCCEEDED, output=encode_output("done"))

    def failed(self, start, **details):
        return self._ended(start, **{"outcome": Outcome.FAILED, "error_type": "OSError"} | details)

    def _ended(self, start, **details):
        tags = JobTags.EMPTY.with_tag("try", str(start.run.retries))
        return Ended(run=start.run, tags=tags, **self.declared, **details)

    @property
    def job(self):
        return monitor.get_job(monitor.find_job_id(self.ref.task_id))


def in_every_order(story):
    """Yield a task for each order of the reports, written one by one or together."""
    for number, order in enumerate(permutations(range(len(story(Task()))))):
        task = Task()
        reports = story(task)
        shuffled = [reports[at] for at in order]
        for batch in [shuffled] if number % 2 else [[report] for report in shuffled]:
            write_reports(batch)
        once = task.job
        write_reports(shuffled)
        assert task.job.state == once.state, "a repeat changes nothing"
        yield task.job


def test_a_retry_then_a_success():
    def story(task):
        first, second = task.started(0), task.started(1)
        retry = task.failed(first, next=Next.RETRY)
        return [task.published(), first, retry, second, task.succeeded(second)]

    for job in in_every_order(story):
        assert (job.state, job.attempts, job.error_type) == ("succeeded", 2, None)
        assert sorted(history(job)) == [("failed", "OSError"), ("succeeded", None)]
        assert tag_texts(job) == {"tenant=42", "typed", "try=0", "try=1"}
        assert output_of(job) == "done"
    assert monitor.count_jobs() == 120


def test_a_revoked_retry():
    def story(task):
        start = task.started()
        return [
            task.published(),
            start,
            task.failed(start, next=Next.RETRY),
            Discarded(**task.about),
        ]

    for job in in_every_order(story):
        assert (job.state, history(job)) == ("cancelled", [("failed", "OSError")])


def test_a_time_limit_announced_twice_keeps_the_tags_of_the_dying_run():
    def story(task):
        start = task.started()
        limit = {"outcome": Outcome.TIMED_OUT, "error_type": "Limit", "firsthand": False}
        return [start, task.failed(start, outcome=None), *[task.failed(start, **limit)] * 2]

    for job in in_every_order(story):
        assert (job.state, history(job)) == ("dead_lettered", [("timed_out", "Limit")])
        assert "try=0" in tag_texts(job)


def test_a_redelivery_while_the_first_run_goes_on():
    def story(task):
        first, second = task.started(ago=3600), task.started()
        return [first, second, task.succeeded(second), task.failed(first)]

    for job in in_every_order(story):
        assert job.state == "succeeded"
        assert sorted(history(job)) == [("failed", "OSError"), ("succeeded", None)]


def test_a_late_report_on_an_earlier_run_keeps_the_output():
    task = Task()
    first, second = task.started(0), task.started(1)
    write_reports([first, second, task.succeeded(second)])

    write_reports([task.published(), task.failed(first, next=Next.RETRY)])
    assert output_of(task.job) == "done"

    third = task.started(2)
    write_reports([replace(task.succeeded(third), output=None)])
    assert (task.job.attempts, output_of(task.job)) == (3, None)


def test_a_batch_that_fails_leaves_nothing_behind():
    good, bad = Task(), Task()
    unstorable = replace(bad.started().run, worker=None)

    with pytest.raises(IntegrityError):
        write_reports([good.published(), Started(run=unstorable, **bad.about)])

    assert monitor.count_jobs() == 0
    write_reports([good.published()])
    assert good.job.state == "scheduled"


def vanish(task, **options):
    start = task.started(**options)
    write_reports([start])
    Job.objects.update(lease_expires_at=timezone.now() - timedelta(seconds=1))
    return start


def test_a_dead_letter_is_announced_once():
    announced = []

    def receiver(job, **kwargs):
        announced.append((job.id, job.error_type))

    task = Task()
    start = vanish(task)
    job_dead_lettered.connect(receiver)

    Sweeper(announce_dead_letters).sweep(), Sweeper(announce_dead_letters).sweep()

    job_dead_lettered.disconnect(receiver)
    assert announced == [(task.job.id, "jobs.WorkerLost")]
    assert write_reports([task.failed(start)]).dead_letters == []


def test_a_run_that_was_presumed_lost_can_still_speak():
    task = Task()
    start = vanish(task)
    Sweeper(announce_dead_letters).sweep()
    assert (task.job.state, history(task.job)) == ("dead_lettered", [LOST])

    write_reports([Renewed(ref=task.ref, run=start.run)])
    assert (task.job.state, task.job.error_type) == ("running", None)
    assert history(task.job) == [(None, None)]

    write_reports([task.succeeded(start), Renewed(ref=task.ref, run=start.run)])
    assert (task.job.state, history(task.job)) == ("succeeded", [("succeeded", None)])


def test_fingerprints_follow_the_reports_and_the_log_outlasts_a_loss():
    task, origin = Task(), Origin("shop:charge", "digest")
    start = vanish(task)
    write_reports([Renewed(ref=task.ref, run=start.run, progress=(1, 2), log=seal('"so far"'))])
    Job.objects.update(lease_expires_at=timezone.now() - timedelta(seconds=1))
    Sweeper(announce_dead_letters).sweep()
    assert monitor.get_failure(task.job.fingerprint).error_type == "jobs.WorkerLost"
    assert task.job.progress == (1, 2)
    assert monitor.get_sensitive_data(task.job.id).logs[0].text == "so far"

    write_reports([Renewed(ref=task.ref, run=start.run)])
    assert task.job.fingerprint is monitor.list_attempts(task.job.id)[0].fingerprint is None

    second = task.started(1)
    retry = task.failed(start, origin=origin, next=Next.RETRY)
    write_reports([retry, second, task.failed(second, origin=origin)])
    assert monitor.get_failure(task.job.fingerprint).location == "shop:charge"
    [period] = monitor.get_failure_history([timezone.now() + timedelta(hours=n) for n in (-1, 1)])
    assert (period.jobs, period.attempts, period.dead_lettered) == (1, 2, 1)


def test_a_flood_of_fingerprints_is_bounded(monkeypatch):
    monkeypatch.setattr(failures, "MAX_NEW_PER_DAY", 2)
    for number in range(5):
        task = Task()
        write_reports([task.failed(task.started(), error_type=f"Error{number}")])
    found = [(each.error_type, each.dead_letters) for each in monitor.list_failures()]
    assert sorted(found) == [("Error0", 1), ("Error1", 1), ("jobs.OtherErrors", 3)]


def test_after_an_outage_workers_get_time_to_renew(monkeypatch):
    task, sweeper = Task(), Sweeper(announce_dead_letters)
    clock = type("Clock", (), {"now": 1000.0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(overdue, "time", clock)
    sweeper.sweep()
    vanish(task)
    states = []

    for seconds in (600, 20, 20):
        clock.now += seconds
        sweeper.sweep()
        states.append(task.job.state)

    assert states == ["running", "running", "dead_lettered"]


def test_a_message_that_expired_unseen_is_cancelled():
    expired = Task(expires=timezone.now() - timedelta(hours=1))
    fresh = Task(expires=timezone.now() + timedelta(hours=1))
    write_reports([expired.published(), fresh.published()])

    Sweeper(announce_dead_letters).sweep()

    assert (expired.job.state, fresh.job.state) == ("cancelled", "scheduled")


def test_a_renewal_does_not_bring_back_a_pruned_job():
    task = Task()
    start = task.started()
    write_reports([start])
    Job.objects.all().delete()

    assert write_reports([Renewed(ref=task.ref, run=start.run)]).receipts == {}
    assert (Job.objects.count(), CeleryTask.objects.count()) == (0, 0)


@pytest.mark.parametrize("text", ["", "nobody", "\0", "\ud800", "x" * 1000])
def test_an_unknown_id_finds_nothing(text):
    write_reports([Task().published()])

    assert monitor.find_job_id(text) is None


def test_publications_that_share_an_id_are_apart_in_every_order():
    for order in permutations(range(4)):
        task = Task()
        ann, bob = (replace(task.published(), publication=name) for name in ("ann", "bob"))
        success = replace(task.succeeded(task.started()), publication="ann")
        failure = replace(task.failed(task.started()), publication="bob")
        for at in order:
            write_reports([[ann, bob, success, failure][at]])

        stored = CeleryTask.objects.filter(task_id=task.ref.task_id)
        assert sorted(stored.values_list("publication", "job__state", "job__attempts")) == [
            ("ann", "succeeded", 1),
            ("bob", "dead_lettered", 1),
        ]


def test_a_task_that_0_1_0_recorded_is_known_by_its_arguments():
    task = Task()
    write_reports([task.published()])
    other = replace(task.published().describe(), payload=encode_payload(["bob"], {}))

    write_reports([replace(task.succeeded(task.started()), publication="same")])
    write_reports([replace(task.published(), publication="other", describe=lambda: other)])

    assert [job.state for job in monitor.list_jobs()] == ["scheduled", "succeeded"]
