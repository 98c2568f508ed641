from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from jobs import JobState, enqueue_many, operations
from jobs.db import sql
from jobs.models import Attempt, Job, Tag
from jobs.store import prune as store
from tests.handlers.worker import echo
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


def prune(*arguments):
    call_command("backwave_prune", *arguments, stdout=(output := StringIO()))
    return output.getvalue()


def old(state, days=10):
    finished = timezone.now().replace(microsecond=0) - timedelta(days=days)
    return make_job(state, labels=["x"], finished_at=finished)


def ids():
    return set(Job.objects.values_list("id", flat=True))


def test_deletes_by_state_and_age_with_attempts_and_tags():
    old("succeeded"), old("dead_lettered", 40)
    kept = {old("succeeded", 6), old("dead_lettered"), old("cancelled", 99)}
    kept |= {old("scheduled"), old("running")}
    ages = ["--succeeded", "1 Week", "--dead-lettered", "30d"]

    assert prune(*ages, "--dry-run").startswith("Would delete 1 succeeded job.")
    assert len(ids()) == 7
    assert prune(*ages) == "Deleted 1 succeeded job.\nDeleted 1 dead-lettered job.\n"

    assert ids() == kept == set(Tag.objects.values_list("job", flat=True))
    assert set(Attempt.objects.values_list("job", flat=True)) < kept


def test_deletes_nothing_until_it_is_given_an_age(configure):
    old("succeeded"), old("cancelled")
    with pytest.raises(CommandError, match="Nothing was deleted"):
        prune()
    configure(RETENTION={"succeeded": timedelta(days=1), "cancelled": timedelta.max})
    assert prune("--dead-lettered=0") == "Deleted 0 dead-lettered jobs.\n"
    assert prune() == "Deleted 1 succeeded job.\nDeleted 0 cancelled jobs.\n"


@pytest.mark.parametrize("age", ["30", "6M", "-1d", "1 month", "", "1e9d", "1,5h"])
def test_refuses_an_unclear_age(age):
    with pytest.raises(CommandError, match="Write 90min"):
        prune(f"--succeeded={age}")


def test_an_interrupted_run_keeps_its_progress(monkeypatch):
    for _ in range(7):
        old("succeeded")

    def delete(jobs, real=store._delete):
        if len(ids()) == 3:
            raise KeyboardInterrupt
        return real(jobs)

    monkeypatch.setattr(store, "BATCH", 2)
    with monkeypatch.context() as patch:
        patch.setattr(store, "_delete", delete)
        with pytest.raises(CommandError, match="Interrupted"):
            prune("--succeeded=1d")
    assert prune("--succeeded=1d") == "Deleted 3 succeeded jobs.\n"


def test_a_job_that_is_requeued_meanwhile_stays(monkeypatch):
    id, _ = old("dead_lettered"), old("dead_lettered")

    def delete(jobs, real=store._delete):
        operations.requeue([id])
        return real(jobs)

    monkeypatch.setattr(store, "_delete", delete)
    assert list(store.prune({JobState.DEAD_LETTERED: timedelta(0)})) == [("dead_lettered", 1)]
    assert ids() == {id}


def test_the_command_empties_the_indexs_log_without_a_worker():
    operations.cancel(enqueue_many(echo.prepare() for _ in range(20)))
    call_command("backwave_prune", "--cancelled=0", verbosity=0)
    assert sql.fetch("SELECT count(*) FROM backwave_index_log") == [(0,)]
