"""What a cancel, an odd exception and a changed signature make of a job."""

import pytest

from jobs import monitor, operations
from jobs.codec.encoding import encode_payload
from jobs.models import Job
from jobs.testing import drain
from tests.handlers import executors
from tests.support.rows import make_job
from tests.worker.history import outcomes, reaches


def test_a_handler_that_stops_for_a_cancel_is_cancelled_whatever_it_returns(work, notes):
    ids = {how: executors.cancellable.enqueue(how) for how in ("raise", "return", "result")}
    work()
    for how in ids:
        notes.wait(f"cancellable {how}")

    operations.cancel(ids.values())

    for how in ids:
        job = reaches(ids[how], "cancelled")
        assert (job.error_type, job.budget, outcomes(job.id)) == (None, 5, ["cancelled"])
        assert monitor.get_sensitive_data(job.id).errors == []
    assert "swallowed" not in notes.read()


def test_a_release_keeps_its_outcome_although_the_handler_then_returns(work, notes):
    id = executors.cancellable.enqueue("return")
    worker = work()
    notes.wait("cancellable")
    worker.stop()
    worker.finished.result()
    assert (monitor.get_job(id).state, outcomes(id)) == ("scheduled", ["released"])


def test_a_handler_may_cancel_its_own_job(db):
    id = executors.gives_up.enqueue()
    drain()
    job = monitor.get_job(id)
    assert (job.state, job.error_type, outcomes(id)) == ("cancelled", None, ["failed", "cancelled"])


def test_the_context_names_its_type_and_queue(work):
    id = executors.where.enqueue()
    work()
    reaches(id, "succeeded")
    assert monitor.get_sensitive_data(id).output == ["x.where", "far"]


@pytest.mark.database_independent
@pytest.mark.parametrize("name", executors.ODD_ERRORS)
@pytest.mark.parametrize("job_type", [executors.raises_odd_error, executors.raises_odd_error_async])
def test_any_exception_is_stored_as_itself_with_its_traceback(db, notes, configure, job_type, name):
    configure(JOB_WRAPPERS=["tests.handlers.worker.tracker", "django.db.transaction.atomic"])
    id = job_type.enqueue(name)
    assert drain() == (1 if name == "FrozenPermanent" else 3)
    assert monitor.get_job(id).error_type == f"tests.handlers.executors.{name}"
    assert "raise ODD_ERRORS[name]" in monitor.get_sensitive_data(id).errors[0].traceback


def enqueued_by_other_code(wire_name, *args, **kwargs):
    return make_job(wire_name=wire_name, _payload=encode_payload(args, kwargs))


@pytest.mark.parametrize("wire_name", ["x.type-error", "x.decorated", "x.async-raises"])
@pytest.mark.parametrize(("args", "kwargs"), [((), {}), ((1, 2, 3), {}), (("a",), {"new": 1})])
def test_arguments_that_do_not_fit_get_the_deploy_grace(db, wire_name, args, kwargs):
    id = enqueued_by_other_code(wire_name, *args, **kwargs)
    drain()
    job = monitor.get_job(id)
    assert (job.state, job.budget, job.error_type) == ("scheduled", 1, "jobs.ArgumentMismatch")

    Job.objects.update(grace_until=job.enqueued_at, due_at=job.enqueued_at)
    drain()
    assert monitor.get_job(id).state == "dead_lettered"


@pytest.mark.parametrize("wire_name", ["x.type-error", "x.decorated"])
def test_a_type_error_inside_the_handler_gets_no_grace(db, wire_name):
    id = enqueued_by_other_code(wire_name, 5)
    drain()
    job = monitor.get_job(id)
    assert (job.state, job.error_type) == ("dead_lettered", "TypeError")
