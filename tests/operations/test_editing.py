from datetime import date
from decimal import Decimal
from functools import partial
from uuid import UUID

import pytest

from jobs import JobQuery, JobTags, monitor, operations, tagged
from jobs.models import Job
from jobs.operations import ActionRefused, audit
from jobs.operations.rules import REPLACED
from jobs.testing import drain
from tests.handlers.arguments import Line, Order, describe, everything
from tests.handlers.evidence import talk
from tests.integrations import example_tasks
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

ID = UUID(int=7)


def dead(id):
    Job.objects.filter(id=id).update(state="dead_lettered", finished_at="2026-01-01T00:00Z")
    return id


def edit(id, /, *args, **kwargs):
    return operations.requeue_edited(id, args=args, kwargs=kwargs)


def output_of(id):
    drain()
    return monitor.get_sensitive_data(id).output


def test_the_job_itself_is_changed_and_each_attempt_keeps_its_arguments():
    id = talk.using(queue="mail", tags=JobTags.EMPTY.with_tag("tenant", "42")).enqueue("old")
    drain(include_later=True)
    edit(id, "wrong")
    drain(include_later=True)
    before = monitor.get_job(id)
    with tagged(JobTags.of_labels(["operator"])):
        given = {"args": ["new"], "kwargs": {"fail": False}}
        assert operations.requeue_edited(id, **given, actor="ann", reason="A typo.") == id
    [job] = monitor.list_jobs()
    assert (job.state, job.tags, job.queue, job.budget) == ("scheduled", before.tags, "mail", 2)
    data = monitor.get_sensitive_data(id)
    assert data.payload == given
    assert {n: old["args"] for n, old in data.earlier_payloads.items()} == {
        2: ["old"],
        4: ["wrong"],
    }
    entry = monitor.list_audit(job_id=id)[0]
    assert (entry.action, entry.actor, entry.reason) == ("requeue_edited", "ann", "A typo.")
    assert monitor.count_jobs(JobQuery(action_id=entry.id)) == entry.moved == 1
    drain()
    assert monitor.get_job(id).state == "succeeded"


def test_an_original_that_was_stored_with_its_edited_copy_is_never_requeued():
    original, copy, other = (make_job("cancelled") for _ in range(3))
    audit.add_entry("requeue_edited", "ann", [original, copy], moved=2)
    assert operations.refusal("requeue", monitor.get_job(original)) == REPLACED
    assert operations.requeue([original]).problems == {REPLACED: 1}
    assert operations.requeue(JobQuery(state="cancelled")) == operations.ActionResult(2)
    assert [job.id for job in monitor.list_jobs(JobQuery(state="scheduled"))] == [other, copy]


def test_of_several_edits_at_once_one_counts(together):
    id = dead(talk.enqueue("old"))

    def attempt(text):
        try:
            return edit(id, text), text
        except ActionRefused:
            return None

    [(new, text)] = filter(None, together(*(partial(attempt, text) for text in "abc")))
    assert monitor.get_sensitive_data(new).payload["args"] == [text]
    assert (monitor.count_jobs(), len(monitor.list_audit())) == (1, 1)


@pytest.mark.parametrize("state", ["scheduled", "running", "succeeded", "cancelled"])
def test_only_a_dead_letter_of_our_engine_can_be_edited(state):
    for id, why in [
        (make_job(state), f"state is {state}"),
        (make_job("dead_lettered", engine="celery"), "Celery task"),
        (2**70, "does not exist"),
    ]:
        with pytest.raises(ActionRefused, match=why):
            edit(id)
    assert (monitor.count_jobs(), monitor.list_audit()) == (2, [])


def test_richer_arguments_arrive_with_their_types():
    id = dead(everything.enqueue(ID, at=None, plain="x", numbers=[1], tip=Decimal(1)))
    order = {"id": str(ID), "lines": [{"price": "2", "colour": None}], "notes": {}}
    new = edit(id, str(ID), "2026-01-02", order=order, numbers=[2], tip=Decimal(3), plain=str(ID))
    expected = {
        "id": ID,
        "days": (date(2026, 1, 2),),
        "order": Order(ID, [Line(Decimal(2))], {}),
        "prices": {"tip": Decimal(3)},
        "numbers": [2],  # It was plain JSON before.
        "plain": str(ID),
    }
    arrived = output_of(new)
    for name, value in expected.items():
        assert arrived[name] == describe(value)


@pytest.mark.parametrize(
    ("target", "args", "kwargs", "why"),
    [
        (talk, [], {}, "missing a required argument: 'text'"),
        (talk, ["a"], {"txet": 1}, "unexpected keyword argument 'txet'"),
        (talk, [float("nan")], {}, "NaN"),
        (talk, ["x" * 2_000_000], {}, "MAX_PAYLOAD_BYTES"),
        (everything, ["secret"], {}, "Argument 1 cannot be read as"),
        (everything, [], {"order": {"id": str(ID), "lines": [], "notes": {}, "n": 1}}, "spelling"),
        (example_tasks.add, [1, 2, 3], {}, "too many positional"),
    ],
)
def test_arguments_that_do_not_fit_change_nothing(target, args, kwargs, why):
    enqueued = target.enqueue(ID if target is everything else 1)
    id = dead(getattr(enqueued, "job_id", enqueued))
    with pytest.raises(ActionRefused, match=why) as refusal:
        edit(id, *args, **kwargs)
    assert "secret" not in str(refusal.value)
    assert [job.state for job in monitor.list_jobs()] == ["dead_lettered"]


def test_a_task_and_an_unreadable_payload_can_be_edited():
    id = dead(example_tasks.add.enqueue(1).job_id)
    Job.objects.update(_payload="fernet:damaged")
    assert output_of(edit(id, 2, b=3)) == 5


def test_without_the_handler_the_types_are_kept():
    id = dead(everything.enqueue(ID, tip=Decimal(1)))
    Job.objects.update(wire_name="known-to-workers-only")
    new = edit(id, str(ID), plain=1)
    Job.objects.update(wire_name=everything.wire_name)
    assert output_of(new)["id"] == describe(ID)
