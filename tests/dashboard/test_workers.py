"""What pages say about a worker's processes, and about attempts that it did not finish."""

import pytest

from jobs import operations
from jobs.models import Attempt, Job, Worker
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job

MB = 2**20
ISOLATED_NEXT = "The next attempt will be isolated"


def executor(pid, **changes):
    usual = {"isolated": False, "jobs": 1, "memory": 60 * MB, "draining": False, "answering": True}
    return {"pid": pid, **usual, **changes}


def processes(viewer):
    return [" ".join(text.split()) for text in viewer.get("/ops/queues/").texts(".processes li")]


def test_a_worker_lists_its_processes_with_their_memory_and_condition(viewer, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    make_worker([])
    executors = [
        executor(4001),
        executor(4002, isolated=True, memory=2048 * MB),
        executor(4003, draining=True),
        executor(4004, draining=True, answering=False),
    ]
    Worker.objects.update(status={"memory": 50 * MB, "executors": executors, "stopping": False})
    assert processes(viewer) == [
        "Dispatcher 50.0 MB",
        "Executor 4001 60.0 MB",
        "Isolated executor 4002 2.0 GB",
        "Executor 4003 60.0 MB Draining",
        "Executor 4004 60.0 MB Not answering Draining",
    ]

    Worker.objects.update(status={"memory": 50 * MB, "executors": [], "stopping": True})
    assert processes(viewer) == ["Dispatcher 50.0 MB Stopping"]


@pytest.mark.parametrize(
    ("engine", "outcome", "error_type", "sentence"),
    [
        ("backwave", "lost", "jobs.WorkerLost", "tags were kept, unless the whole worker was lost"),
        ("celery", "lost", "jobs.WorkerLost", "tags were not kept"),
        ("backwave", "released", None, "handed the job back unfinished"),
        ("backwave", "cancelled", None, "stopped as cancelled, or was killed"),
        ("backwave", "cancelled", "OSError", "raised an error after the job was cancelled"),
    ],
)
def test_an_unfinished_attempt_is_explained(viewer, engine, outcome, error_type, sentence):
    id = make_job("dead_lettered", engine=engine)
    Attempt.objects.update(outcome=outcome, error_type=error_type)

    assert sentence in viewer.get(f"/ops/jobs/{id}/").text("#attempts")


def test_the_next_attempt_is_said_to_be_isolated_only_while_it_will_be(viewer):
    def says_so(id):
        return ISOLATED_NEXT in viewer.get(f"/ops/jobs/{id}/").text("#attempts")

    id = make_job("dead_lettered", isolate=True)
    assert not says_so(id)
    Job.objects.update(state="scheduled", finished_at=None, retrying=True)
    assert says_so(id)
    operations.cancel([id])
    operations.requeue([id])
    assert not says_so(id)
