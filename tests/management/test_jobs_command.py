import logging
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from jobs import JobQuery, monitor, operations
from jobs.management.operator_command import OperatorCommand
from jobs.models import Bulk, BulkJob
from tests.support.processes import ROOT, environment
from tests.support.rows import make_job

DEAD = JobQuery(state="dead_lettered")
TENANT_42 = ("--state", "dead_lettered", "--tag", "tenant", "42")


@pytest.fixture
def jobs(run):
    def call(*arguments, **options):
        return run("backwave_jobs", *arguments, **options)

    return call


@pytest.fixture
def dead(db):
    """Three dead letters of tenant 42, and then four of tenant 7."""
    return [make_job("dead_lettered", tags={"tenant": t}) for t in ["42"] * 3 + ["7"] * 4]


def listed(jobs, *filters):
    return [job["id"] for job in jobs("list", "--json", *filters)["results"]]


def test_the_list_is_a_table_in_local_time(jobs, settings):
    settings.TIME_ZONE = "Asia/Kolkata"
    noon = datetime.fromisoformat("2026-03-04T12:00Z")
    make_job(id=9, wire_name="請求", enqueued_at=noon, labels=["env=prod", "billing"])
    make_job("dead_lettered", id=10, enqueued_at=noon, tags={"env": "prod", "to": "a b"})
    assert jobs("list").splitlines() == [
        "ID  STATE          TYPE    QUEUE    ATTEMPTS  ENQUEUED                 ERROR         TAGS",
        "10  dead_lettered  report  default         1  2026-03-04 17:30:00 IST  TimeoutError  "
        'env=prod to="a b"',
        " 9  scheduled      請求    default         0  2026-03-04 17:30:00 IST  -             "
        'billing "env=prod"',
    ]
    assert jobs("list", "--queue", "mail") == "No jobs match.\n"


def test_paging(jobs, run, dead):
    first = jobs("list", "--json", "--limit", 4)
    second = jobs("list", "--json", "--limit", 3, "--before", first["next"])
    assert [job["id"] for job in first["results"] + second["results"]] == dead[::-1]
    assert second["next"] is None
    assert first["results"][0]["tags"] == [{"key": "tenant", "value": "7"}]
    jobs("list", "--limit", 4)
    assert f"--before {first['next']}" in run.stderr


def test_filters_mean_what_they_mean_on_the_dashboard(jobs):
    old = make_job(enqueued_at=timezone.now() - timedelta(hours=2), labels=["red,blue", "env=prod"])
    new = make_job(labels=["red", "blue"], tags={"env": "prod", "a=b": "r&d #1", "-1": "-05:00"})
    for filters, expected in [
        (["--label", "red,blue"], old),
        (["--label", "red", "--label", "blue"], new),
        (["--label", "env=prod"], old),
        (["--tag", "env", "prod"], new),
        (["--tag", "a=b", "r&d #1"], new),
        (["--tag", "-1", "-05:00"], new),
        (["--not-tag", "-1", "-05:00"], old),
        (["--has", "env", "--phase", "due"], new),
        (["--enqueued-since", "-1h"], new),
        (["--enqueued-until=-1h"], old),
        (["--filter", "?tag.a%3Db=r%26d+%231"], new),
        (["--filter", "https://example.com/ops/jobs/?label=env%3Dprod"], old),
        (["--filter", "label=red", "--filter", "state=scheduled", "--label", "blue"], new),
    ]:
        assert listed(jobs, *filters) == [expected], filters


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--state", "dead"], "not one of scheduled"),
        (["--queue", "default", "--queue", "mail"], "no OR"),
        (["--state", "dead_lettered", "--queue", ""], "cannot be empty"),
        (["--state", "dead_lettered", "--tag", "", "42"], "cannot be empty"),
        (["--state", "dead_lettered", "--filter", ""], "--filter is empty"),
        (["--state", "dead_lettered", "--label", "\udcff"], "lone surrogate"),
        (["--filter", "tenant=42"], "write tag.tenant=42"),
        (["--filter", "/ops/dead-letters/?queue=default"], "address of the jobs list"),
        (["--tag", "tenant=42"], "two words"),
        (["--not-tag", "-1h", "--dry-run"], "expected 2 arguments"),
        (["--not-tag", "tenant", "--dry-run"], "two words"),
        (["--tenant", "42"], "unrecognized arguments"),
        (["--finished-since", "03/04/2026"], "ambiguous"),
        (["--filter", "before=99"], "pass --everything"),
        ([], "pass --everything"),
        (["1", "--state", "dead_lettered"], "not both"),
        (["one"], "not a job's id"),
        (["--everything", "--spread", "10"], "unit of “10” is unclear"),
        (["--everything", "--spread", "8d"], "7 days"),
        (["--everything", "--reason", "x" * 1001], "limit is 1000"),
        (["--everything", "--actor", "x" * 301], "--actor has 301"),
    ],
)
def test_a_mistake_is_named_and_moves_nothing(jobs, arguments, message):
    make_job("dead_lettered")
    with pytest.raises(CommandError, match=message):
        jobs("requeue", "--yes", *arguments)
    assert monitor.count_jobs(DEAD) == 1


def test_facets(jobs, run, dead):
    make_job(labels=["billing"], tags={"tenant": "42"})
    assert jobs("facet", "tenant", "--state", "dead_lettered") == "JOBS  VALUE\n   4  7\n   3  42\n"
    assert jobs("facet", "tenant", "--limit", 1) == "JOBS  VALUE\n   4  42\n"
    assert "more values" in run.stderr
    labels = {"results": [{"value": "billing", "count": 1}]}
    assert jobs("facet", "--labels", "--json") == jobs("facet", "", "--json") == labels
    assert jobs("facet", "--field", "state", "--json")["results"][0]["count"] == 7
    with pytest.raises(CommandError, match="limit is 100"):
        jobs("facet", "k" * 101)


def test_show(jobs, dead):
    operations.requeue(DEAD, actor="ann", reason="fixed")
    text = jobs("show", f"#{dead[0]}")
    assert all(part in text for part in ["tenant=42", "host:1", "ann", "state dead_lettered"])
    data = jobs("show", dead[0], "--json")
    assert (data["state"], data["history"][0]["outcome"]) == ("scheduled", "failed")
    with pytest.raises(CommandError, match="no job 0"):
        jobs("show", 0)


def test_an_action_asks_with_its_filter_and_number(jobs, run, dead):
    result = jobs("requeue", *TENANT_42, "--reason", "fixed", "--json", typed=" Yes\n")
    assert run.stderr == "Requeue 3 jobs (state dead_lettered, tag tenant=42)? [y/N] "
    assert result == {"moved": 3, "skipped": 0, "problems": {}, "dry_run": False}
    assert listed(jobs, "--state", "dead_lettered") == dead[:2:-1]
    [entry] = monitor.list_audit()
    assert (entry.actor[:3], entry.reason, entry.moved) == ("cli", "fixed", 3)
    assert jobs("requeue", *TENANT_42).startswith("Requeued 0 jobs")


def test_a_job_that_dies_during_the_question_stays(jobs, dead, monkeypatch):
    late = []
    monkeypatch.setattr(OperatorCommand, "confirm", lambda *_: late.append(make_job(DEAD.state)))
    jobs("requeue", "--state", "dead_lettered")
    assert listed(jobs, "--state", "dead_lettered") == late


@pytest.mark.parametrize("typed", ["", "\n", "n\n", "yeah, no\n"])
def test_without_a_yes_nothing_changes_and_nothing_is_left_behind(jobs, dead, typed):
    for arguments in (["cancel", *TENANT_42], ["cancel", dead[0]], ["pause", "default"]):
        with pytest.raises(CommandError, match="Nothing changed"):
            jobs(*arguments, typed=typed)
    assert (monitor.count_jobs(DEAD), monitor.list_audit()) == (7, [])
    assert (Bulk.objects.count(), BulkJob.objects.count()) == (0, 0)


def test_a_dry_run_only_reads_and_predicts_the_real_run(jobs, dead, django_assert_max_num_queries):
    ids = [dead[0], make_job("running"), 10**9]
    with django_assert_max_num_queries(50) as queries:
        assert jobs("cancel", *TENANT_42, "--dry-run").startswith("Would cancel 3 jobs (state")
        assert jobs("pause", "default", "--dry-run") == "Would pause the queue default.\n"
        predicted = jobs("requeue", *ids, "--dry-run", "--json")
    assert not [q for q in queries if q["sql"].startswith(("INSERT", "UPDATE", "DELETE"))]
    assert jobs("requeue", *ids, "--yes", "--json") == predicted | {"dry_run": False}
    assert (predicted["moved"], predicted["skipped"]) == (1, 2)


def test_spread_and_run_now(jobs, dead):
    jobs("requeue", "--everything", "--spread", "7h", "-y", "--actor", "ann")
    assert len(listed(jobs, "--phase", "later")) == 6
    assert jobs("run-now", *dead, "--noinput").splitlines() == [
        "Brought forward 6 jobs (chosen by id).",
        "Skipped 1: The job is already due.",
    ]
    assert len(listed(jobs, "--phase", "due")) == 7
    assert [entry.action for entry in monitor.list_audit(actor="ann")] == ["requeue"]


def test_a_type_and_a_key_are_paused_too(jobs, dead):
    assert jobs("pause", "--type", "report", "-y") == "Paused the job type report.\n"
    assert jobs("pause", "--fair-key", "7", "-y") == "Paused the fair key 7.\n"
    assert jobs("resume", "--type", "report", "-y") == "Resumed the job type report.\n"
    assert [(p.field, p.value) for p in monitor.list_pauses()] == [("fair_key", "7")]


def test_pause_and_resume(jobs, run, dead):
    assert jobs("pause", "default", typed="y\n") == "Paused the queue default.\n"
    assert jobs("pause", "default") == "The queue default is already paused.\n"
    assert jobs("resume", "defualt") == "The queue defualt is not paused.\n"
    assert "In use: default." in run.stderr
    assert jobs("resume", "default", "--yes", "--json")["changed"]
    assert [entry.action for entry in monitor.list_audit()] == ["resume_queue", "pause_queue"]


def test_keyword_options_of_call_command(dead):
    call_command("backwave_jobs", "cancel", state="dead_lettered", yes=True)
    assert monitor.count_jobs(DEAD) == 0


def everything_printed(run, id, key):
    commands = [
        ["backwave_jobs", "list"],
        ["backwave_jobs", "facet", key],
        ["backwave_jobs", "facet", "--labels"],
        ["backwave_jobs", "facet", "--field", "error_type"],
        ["backwave_jobs", "requeue", "--has", key, "--reason", key],
        ["backwave_jobs", "cancel", id],
        ["backwave_jobs", "run-now", id],
        ["backwave_jobs", "pause", "elsewhere"],
        ["backwave_jobs", "resume", "elsewhere"],
        ["backwave_jobs", "show", id],
        ["backwave_scan_tags"],
        ["backwave_redact_tags", "--key", key, "--dry-run"],
    ]
    return "".join(
        run(*command, *form, typed="y\n", parse=False) + run.stderr
        for command in commands
        for form in ([], ["--json"])
    )


def test_no_sensitive_data_reaches_the_output_or_the_log(run, caplog, configure):
    configure(ENCRYPTION_KEYS=[])
    caplog.set_level(logging.DEBUG)
    marker = "MARKER-7f3a"
    id = make_job(
        "dead_lettered", tags={"k": "v"}, kwargs={"a": marker}, output=marker, error=marker
    )
    assert monitor.get_sensitive_data(id).errors[0].message == marker
    printed = everything_printed(run, id, "k")
    assert "TimeoutError" in printed
    assert marker not in printed + caplog.text


def test_stored_text_sends_no_control_character_to_the_terminal(run):
    text = "\x1b]0;title\x07\x1b[2J\r\nfake\x9b\x7f\u202e\u2028"
    names = dict.fromkeys(["wire_name", "queue", "error_type"], text)
    id = make_job("dead_lettered", labels=[text], tags=[(text, text), (text, "a@b.org")], **names)
    printed = everything_printed(run, id, text)
    with pytest.raises(CommandError) as refusal:
        run("backwave_jobs", "list", "--state", text)
    printed += str(refusal.value)
    assert r"\x1b]0;title\x07\x1b[2J\r\nfake\x9b\x7f\u202e\u2028" in printed
    assert {c for c in printed if not c.isprintable()} == {"\n"}
    assert run("backwave_jobs", "show", id, "--json")["queue"] == text


def manage(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "manage.py", "backwave_jobs", *arguments],
        cwd=ROOT,
        env=environment(**variables),
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
    )


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_in_a_real_shell():
    make_job("dead_lettered", labels=["請求"])
    arguments = ["requeue", "--label", "請求", "--settings", "tests.settings"]
    with manage(*arguments, PYTHONIOENCODING="ascii") as process:
        out, _ = process.communicate(b"y\n")
    assert (process.returncode, out) == (0, b"Requeued 1 job (label \\u8acb\\u6c42).\n")

    with manage("list") as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.sqlite
@pytest.mark.slow
def test_a_database_without_tables_is_named_without_a_traceback(tmp_path):
    with manage("list", BACKWAVE_TEST_DATABASE_NAME=str(tmp_path / "empty.sqlite3")) as process:
        _, error = process.communicate()
    assert process.returncode == 1
    assert b"Run `migrate` first." in error
    assert b"Traceback" not in error


def test_an_empty_list_says_what_may_have_been_meant(run):
    make_job("dead_lettered", error_type="jobs.JobTimeout")
    assert run("backwave_jobs", "list", "--error-type", "JobTimeout") == "No jobs match.\n"
    assert run.stderr == "Did you mean --error-type jobs.JobTimeout?\n"


def test_erasing_takes_the_count_and_no_yes(run):
    make_job(), make_job("succeeded")
    with pytest.raises(CommandError, match="Nothing changed"):
        run("backwave_jobs", "erase", "--queue", "default", typed="y\n")
    assert "Erased 2 jobs" in run("backwave_jobs", "erase", "--queue", "default", typed="2\n")
    assert monitor.count_jobs() == 0
