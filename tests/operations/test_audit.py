from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db.models import F

from jobs import JobQuery, JobTagPredicate, monitor, operations
from jobs.models import Attempt, Audit, Job
from jobs.operations import ActionRefused
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


def test_an_entry_says_who_what_and_how_many_and_outlives_its_jobs_and_user(
    make_user, small_batches
):
    ids = [make_job("dead_lettered", labels=["a=b"], tags={"tenant": "請求"}) for _ in range(7)]
    other = make_job("dead_lettered")
    query = JobQuery(
        state="dead_lettered",
        queue="default",
        enqueued_since=datetime(2020, 1, 1, 0, 0, 0, 123456, UTC),
        tag_predicates=[
            JobTagPredicate.has_label("a=b"),
            JobTagPredicate.has_key("tenant"),
            JobTagPredicate.has_key_value("tenant", "請求"),
        ],
    )
    ann, started = make_user("ann"), monitor.now()
    operations.requeue(query, actor=ann, reason=" The gateway is back.\n")
    ann.delete()
    Job.objects.all().delete()

    [entry] = monitor.list_audit()
    assert (entry.actor, entry.action, entry.reason) == ("ann", "requeue", "The gateway is back.")
    assert (entry.query, entry.moved, entry.skipped, entry.job_ids) == (query, 7, 0, ids[:5])
    assert started <= entry.at <= monitor.now()
    assert operations.get_action(entry.bulk_id).total == 7
    assert all(monitor.list_audit(job_id=id) == [entry] for id in ids)
    assert monitor.list_audit(job_id=other) == monitor.list_audit(job_id=10**30) == []


def test_everything_is_told_apart_from_a_choice_by_id():
    id = make_job("dead_lettered")
    operations.requeue(JobQuery(), everything=True)
    operations.cancel([id])
    assert [entry.query for entry in monitor.list_audit()] == [None, JobQuery()]


def test_filters_and_paging():
    for actor, queue in [("ann", "a"), ("bob", "b"), ("ann", "c")]:
        operations.pause_queue(queue, actor=actor)
    operations.resume_queue("a", actor="ann")

    def queues(**filters):
        return "".join(entry.queue for entry in monitor.list_audit(**filters))

    assert queues() == "acba"
    assert queues(actor="ann", action="pause_queue") == "ca"
    assert queues(actor="Ann") == ""
    assert queues(limit=2, before=monitor.list_audit()[0].id) == "cb"
    assert async_to_sync(monitor.alist_audit)() == monitor.list_audit()
    with pytest.raises(ValueError, match="limit"):
        monitor.list_audit(limit=1001)


def test_a_refreshing_page_is_one_view_until_there_is_more_to_see():
    id, other = make_job("dead_lettered"), make_job()

    def view(job_id=id, actor="ann"):
        before = Audit.objects.count()
        operations.record_sensitive_view(job_id, actor=actor)
        return Audit.objects.count() - before

    assert [view(), view(), view(actor="bob"), view(other)] == [1, 0, 1, 1]
    Attempt.objects.update(finished_at=monitor.now())
    assert [view(), view()] == [1, 0]
    Attempt.objects.update(finished_at=None)
    Audit.objects.update(at=F("at") - timedelta(minutes=11))
    assert [view(), view()] == [1, 0]
    assert {e.action for e in monitor.list_audit(job_id=id)} == {"view_sensitive_data"}


def test_pause_and_resume_say_whether_they_changed_anything():
    assert not operations.resume_queue("mail")
    assert [operations.pause_queue("mail", reason="outage") for _ in range(2)] == [True, False]
    assert [(q.name, bool(q.paused_at)) for q in monitor.list_queues()] == [("mail", True)]
    assert [operations.resume_queue("mail") for _ in range(2)] == [True, False]
    assert [(e.action, e.queue, e.actor, e.reason) for e in monitor.list_audit()] == [
        ("resume_queue", "mail", "(code)", ""),
        ("pause_queue", "mail", "(code)", "outage"),
    ]


@pytest.mark.parametrize("name", ["", "a\0", "q" * 101])
def test_a_name_that_no_queue_can_have(name):
    with pytest.raises(ActionRefused, match="queue's name"):
        operations.pause_queue(name)
