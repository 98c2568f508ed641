"""The recorder's limits, and tasks that never reach a worker."""

import logging
import subprocess
import sys
from dataclasses import replace
from uuid import uuid4

import pytest
from celery import Celery, chord
from celery.app.amqp import AMQP
from celery.worker.request import Request
from django.core.exceptions import ImproperlyConfigured

from jobs import JobTags, current_job, job_dead_lettered, monitor, tagged
from jobs.integrations.celery import flush, install, recorder, with_tags
from jobs.integrations.celery.context import installed_apps
from jobs.operations import engines
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import job_of, tag_texts
from tests.celery_fleet.test_reports import Task
from tests.support.processes import ROOT, environment
from tests.support.waiting import wait_for


@pytest.fixture
def own_recorder(transactional_db):
    own = recorder.Recorder()
    yield own
    assert own.flush(60)


@pytest.fixture
def app(transactional_db, redis_url, monkeypatch):
    # A Redis database that no worker reads.
    monkeypatch.setenv("CELERY_BROKER_URL", redis_url.removesuffix("/0") + "/1")
    monkeypatch.delenv("CELERY_RESULT_BACKEND", raising=False)
    with Celery("other", set_as_current=False, fixups=[]) as app:
        install(app), install(app)
        yield app
    assert flush(60)
    installed_apps.remove(app), engines.registered.clear()


def test_a_celery_that_lacks_what_we_patch_is_refused_at_start_up(monkeypatch):
    monkeypatch.delattr(AMQP, "_create_task_sender")
    monkeypatch.delattr(Request, "_context")
    app = Celery("changed", set_as_current=False, fixups=[])
    with pytest.raises(ImproperlyConfigured, match=r"lacks \S+_task_sender, Request._context\."):
        install(app)
    assert app not in installed_apps


def test_past_its_memory_limit_it_drops_reports_and_says_so_once(own_recorder, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "MAX_PENDING_BYTES", 3 * recorder.REPORT_BYTES)

    # Holding the lock keeps the thread from writing.
    with own_recorder._changed:
        for _ in range(10):
            own_recorder.submit(Task().published())

    assert own_recorder.flush(60)
    assert monitor.count_jobs() == 3
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


def test_a_report_that_cannot_be_written_is_dropped_alone(own_recorder, caplog):
    broken = Task().published()
    description = replace(broken.describe(), payload=None, queue="secret")
    with own_recorder._changed:
        own_recorder.submit(Task().published())
        own_recorder.submit(replace(broken, describe=lambda: description))
        own_recorder.submit(Task().published())

    assert own_recorder.flush(60)
    assert monitor.count_jobs() == 2
    assert "IntegrityError" in caplog.text
    assert "secret" not in caplog.text


def test_a_dead_letter_is_announced_after_its_commit(own_recorder):
    announced, task = [], Task()

    def receiver(job, **kwargs):
        announced.append(job)

    job_dead_lettered.connect(receiver)
    own_recorder.submit(task.failed(task.started()))
    wait_for(lambda: announced)
    job_dead_lettered.disconnect(receiver)

    assert announced == [task.job]


def test_an_eager_task_has_a_context_and_is_no_job(app):
    @app.task(name="eager", shared=False)
    def eager():
        current_job().add_label("harmless")
        return current_job().job_id, current_job().wire_name, current_job().queue

    app.conf.update(task_always_eager=True, task_routes={"eager": {"queue": "mail"}})

    assert eager.apply_async(tags=JobTags.of_labels(["a"])).get() == (0, "eager", "mail")
    assert current_job() is None
    assert flush(60)
    assert monitor.count_jobs() == 0


def test_an_eager_task_sees_its_tags(broker, monkeypatch):
    monkeypatch.setitem(broker.conf, "task_always_eager", True)
    call, name = JobTags.EMPTY.with_tag("tenant", "call"), uuid4().hex
    note = tasks.note_tags.s(name=name)
    own = with_tags(note, JobTags.EMPTY.with_tag("tenant", "own"))

    with tagged(JobTags.EMPTY.with_tag("tenant", "block")):
        note.delay()
        note.apply(tags=call)
        note.apply_async(tags=call, link=note)
        (own | note.clone()).apply_async(tags=call)
        chord([note.clone(), own], note.clone()).apply_async(tags=call)

    expected = ["block", "call", "call", "call", "own", "call", "call", "own", "call"]
    seen = tasks.board().lrange(f"tags:{name}", 0, -1)
    assert seen == [f"tenant={value} seen".encode() for value in expected]


def test_wrong_labels_and_odd_names_fail_no_task(app, caplog):
    @app.task(name="n" * 300, labels="billing", shared=False)
    def odd(*args):
        pass

    results = [odd.apply_async(["\0\ud800"], queue="q" * 300) for _ in range(2)]

    for result in results:
        job = job_of(result, "scheduled")
        assert (job.wire_name, job.queue, tag_texts(job)) == ("n" * 200, "q" * 100, set())
        assert monitor.get_sensitive_data(job.id).payload["args"] == ["\0\ud800"]
    assert caplog.text.count("labels takes a list of strings") == 1


def test_a_publish_that_fails_makes_no_job(app):
    with pytest.raises(Exception, match="not JSON serializable"):
        app.send_task("report", [object()])

    assert flush(60)
    assert monitor.count_jobs() == 0


def test_another_app_is_left_alone(app):
    with Celery("bystander", set_as_current=False, fixups=[]) as bystander:
        bystander.send_task("report")
        assert bystander.task(current_job, shared=False).apply().get() is None

    assert flush(60)
    assert monitor.count_jobs() == 0


@pytest.mark.database_independent
def test_install_reads_no_settings_and_needs_no_models(redis_url):
    script = (
        "import sys, celery, django.conf, jobs.integrations.celery as ours\n"
        "app = celery.Celery(); ours.install(app)\n"
        "print(app.configured, django.conf.settings.configured, 'jobs.models' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment(), capture_output=True, text=True
    )
    assert done.stdout == "False False False\n", done.stderr
