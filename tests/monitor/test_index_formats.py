"""The index beside processes of another format: the last release, and a later one."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from jobs import JobQuery, JobTagPredicate, monitor, operations
from jobs.core import fields
from jobs.db import sql
from jobs.index import maintenance, ownership
from jobs.index.status import read_status
from jobs.models import Job, Tag, Worker
from jobs.monitor.selection.verify import find_differences
from tests.monitor.support import index_answers, log_rows
from tests.support.processes import ROOT, environment
from tests.support.released import released_checkout
from tests.support.rows import make_job, make_worker
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def peer_in(checkout):
    """A function that evaluates an expression in a process running the checkout's code."""
    command = [sys.executable, "-P", Path(__file__).with_name("peer.py")]
    env = environment(PYTHONPATH=str(checkout))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=checkout, env=env, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield evaluate


@pytest.fixture(scope="module")
def released_code(tmp_path_factory):
    return released_checkout(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def released(django_db_setup, released_code):
    with peer_in(released_code) as evaluate:
        yield evaluate


@pytest.fixture(scope="module")
def later(django_db_setup, tmp_path_factory):
    """This code with two more facets, one of them indexed: only two files change."""
    checkout = tmp_path_factory.mktemp("later")
    for name in ("jobs", "backwave_dash", "tests"):
        shutil.copytree(ROOT / name, checkout / name)
    for name, options in {"attempts": "indexed=True", "budget": "indexed=False"}.items():
        field = f'Field("{name}", Kind.INTEGER'
        edit(
            checkout / "jobs/core/fields.py",
            field,
            f"{field}, filtered=True, faceted=True, {options}",
        )
        hook = "    def __post_init__"
        edit(checkout / "jobs/core/query.py", hook, f"    {name}: int | None = None\n{hook}")
    with peer_in(checkout) as evaluate:
        yield evaluate


@pytest.fixture(params=["released", "later"])
def other(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _jobs(transactional_db, monkeypatch):
    monkeypatch.setattr(maintenance, "SHORT_LOG_WAIT", 0)
    for number in range(6):
        engine = "celery" if number % 2 else "backwave"
        make_job("succeeded", engine=engine, tags={"tenant": str(number % 3)})
    maintenance.catch_up()
    assert index_answers()


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def change_jobs():
    """Includes changes that only one of the formats indexes."""
    make_job("dead_lettered", engine="celery", queue="mail", tags={"tenant": "new"})
    first = Job.objects.order_by("id").first()
    job = Job.objects.filter(id=first.id)
    job.update(engine="celery" if first.engine == "backwave" else "backwave")
    Job.objects.filter(id=first.id + 1).update(attempts=Job.objects.count())
    Tag.objects.filter(job_id=first.id + 2).update(value=f"moved-{Job.objects.count()}")


def in_tables(dimension):
    if dimension == "tenant":
        return Counter(Tag.objects.values_list("value", flat=True))
    values = Job.objects.values_list(dimension, flat=True)
    return Counter(str(value) for value in values if value is not None)


def check_both(other):
    """Both processes count as the tables do. Returns whether each used the index."""
    for name in fields.FACETS.keys() - {"phase"}:
        assert {f.value: f.count for f in monitor.get_field_facet(name)} == in_tables(name)
    assert {f.value: f.count for f in monitor.get_tag_facet("tenant")} == in_tables("tenant")
    theirs = other("answers()")
    assert {"state", "queue", "tenant"} <= theirs["counts"].keys()
    for name, counts in theirs["counts"].items():
        assert counts == in_tables(name), name
    return index_answers(), theirs["indexed"]


def add_worker_of_the_index():
    make_worker("other", concurrency=0, index_format=read_status().format)


def maintain_until_ready():
    wait_for(lambda: not maintenance.maintain() and index_answers(), "the index to be built")
    assert find_differences() == []


def test_the_format_follows_from_the_indexed_fields():
    def changed(name, **changes):
        return fields.index_format(
            tuple(replace(f, **changes) if f.name == name else f for f in fields.FIELDS)
        )

    assert changed("budget", indexed=True) != fields.INDEX_FORMAT
    assert changed("queue", indexed=False) != fields.INDEX_FORMAT
    assert changed("queue", title="lane") == fields.INDEX_FORMAT


@pytest.mark.parametrize(
    ("step", "uses_index"),
    [
        ("None", (True, False)),
        ("maintenance.catch_up()", (False, True)),
        ("maintenance.rebuild()", (False, True)),
        ("maintenance.switch_off()", (False, False)),
    ],
)
def test_the_release_makes_no_count_wrong(released, monkeypatch, step, uses_index):
    for _ in range(2):
        change_jobs()
        released(step)
        assert check_both(released) == uses_index
    change_jobs()
    check_both(released)
    monkeypatch.setattr(ownership, "RECENT_FOLD", 0)
    maintain_until_ready()
    change_jobs()
    assert check_both(released) == (True, False)


def test_a_later_format_counts_and_filters_its_new_fields(later):
    change_jobs()
    assert check_both(later) == (True, False)
    later("maintenance.catch_up()")
    change_jobs()
    assert check_both(later) == (False, True)
    assert {"attempts", "budget"} <= later("answers()")["counts"].keys()
    assert later("monitor.count_jobs(jobs.JobQuery(attempts=1))") == 7
    assert later("monitor.count_jobs(jobs.JobQuery(attempts=1, budget=0))") == 2


def test_another_format_waits_for_our_workers(other):
    add_worker_of_the_index()
    other("[maintenance.maintain(), maintenance.catch_up()]")
    assert check_both(other) == (True, False)


def test_another_format_keeps_the_index_until_it_stops_using_it(other, monkeypatch, capsys):
    other("maintenance.catch_up()")
    built = read_status().oldest_version

    def take_turns():
        change_jobs()
        maintenance.maintain()
        other("maintenance.advance()")
        assert check_both(other) == (False, True)
        assert read_status().oldest_version == built

    take_turns()
    monkeypatch.setattr(ownership, "RECENT_FOLD", 0)
    add_worker_of_the_index()
    call_command("migrate", verbosity=0)
    call_command("backwave_index")
    assert "Workers of another release" in capsys.readouterr().out
    with pytest.raises(CommandError, match="Workers of another release"):
        call_command("backwave_index", "--rebuild")
    take_turns()

    Worker.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    maintain_until_ready()
    assert check_both(other) == (True, False)


def test_a_write_is_logged_once_whichever_format_has_the_index(other):
    def rows_logged():
        before = log_rows()
        id = make_job(tags={"tenant": "1"})
        Job.objects.filter(id=id).update(queue="mail")
        Tag.objects.filter(job_id=id).update(value="2")
        Tag.objects.filter(job_id=id).delete()
        return log_rows() - before

    assert rows_logged() == 5
    other("maintenance.catch_up()")
    assert rows_logged() == 5
    for switch_off in (maintenance.switch_off, lambda: other("maintenance.switch_off()")):
        switch_off()
        assert rows_logged() == 0
        other("maintenance.catch_up()")
        maintenance.catch_up()
        assert rows_logged() == 5


def test_a_removed_tag_leaves_no_text_in_another_format(other):
    def is_stored():
        return "ann@" in repr(sql.fetch("SELECT value FROM backwave_index_bitmap"))

    make_job("succeeded", tags={"tenant": "ann@example.com"})
    other("maintenance.catch_up()")
    add_worker_of_the_index()
    assert check_both(other) == (False, True)
    assert is_stored()
    Tag.objects.filter(value="ann@example.com").delete()
    maintenance.forget_removed_tags()
    assert not is_stored()
    other("maintenance.catch_up()")
    assert check_both(other) == (False, True)
    assert not is_stored()


def test_the_release_loads_a_stored_query_that_uses_no_new_filter(released):
    make_job("dead_lettered", queue="mail", tags={"tenant": "7"})
    query = JobQuery(
        queue="mail",
        enqueued_until=timezone.now(),
        tag_predicates=[JobTagPredicate.has_key("tenant")],
    )
    assert operations.requeue(query, actor="ann").moved == 1
    assert released("monitor.list_audit()[0].query.queue") == "mail"


@pytest.mark.slow
def test_a_rolling_upgrade_with_real_workers(processes, released_code):
    def start_worker(command, **variables):
        workers = Worker.objects.count()
        process = processes.start([*command, "backwave_worker", "--maintenance-only"], **variables)
        wait_for(lambda: Worker.objects.count() > workers, "the worker to start")
        return process

    maintenance.switch_off()
    old = start_worker([sys.executable, released_code / "manage.py"], PYTHONPATH=str(released_code))
    theirs = wait_for(read_status, "the released worker to build the index").format
    start_worker([sys.executable, "manage.py"])
    formats = Worker.objects.values_list("index_format", flat=True)
    assert sorted(formats) == sorted([theirs, fields.INDEX_FORMAT])
    assert ownership.has_other_workers(read_status())

    old.terminate()
    assert old.wait(30) == 0
    # As if RECENT_FOLD had passed.
    sql.execute(f"UPDATE backwave_index_version SET version = version - {ownership.RECENT_FOLD}")
    wait_for(index_answers, "the new worker to rebuild the index")
    assert find_differences() == []
